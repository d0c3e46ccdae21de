// Shows the meshes of a .bmf file as outlines on the current image.

if (nImages == 0)
    exit("Open the image of the meshes first.");
Dialog.create("pydm3d: show outlines");
Dialog.addFile("Meshes (.bmf)", "");
Dialog.show();
meshes = chosenPath("a mesh file");

stem = temporaryFile("");
image = imageFile(stem);
showOutlines(meshes, newArray("--image", image));
if (startsWith(image, stem))
    deleted = File.delete(image);
