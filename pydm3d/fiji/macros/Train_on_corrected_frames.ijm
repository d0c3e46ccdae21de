// Teaches the network from the corrected frames of a result folder.

Dialog.create("pydm3d: train");
Dialog.addDirectory("Result folder", "");
Dialog.addChoice("Meshes", newArray("nuclei", "membranes"));
Dialog.addNumber("Minutes", 5);
Dialog.show();
folder = chosenPath("a result folder");
kind = Dialog.getChoice();
minutes = Dialog.getNumber();

model = folder + "-" + kind + ".model";
for (n = 2; File.exists(model); n++)
    model = folder + "-" + kind + "-" + n + ".model";
pydm3d(newArray("train", folder, "--kind=" + kind, "--minutes=" + minutes, "--output=" + model), true);
