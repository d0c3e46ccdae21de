// Shows the meshes of a .bmf file as outlines on the current image.

if (nImages == 0)
    exit("Open the image of the meshes first.");
Dialog.create("pydm3d: show outlines");
Dialog.addFile("Meshes (.bmf)", "");
Dialog.show();
meshes = chosenPath("a mesh file");

stem = temporaryFile("");
image = imageArguments(stem);
showOutlines(meshes, Array.concat("--image", image));
if (startsWith(image[0], stem))
    deleted = File.delete(image[0]);
