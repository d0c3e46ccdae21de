// Segments and tracks the current image, saved or not, and shows the outlines on it.

if (nImages == 0)
    exit("Open the image to segment first.");
beside = getInfo("image.directory");
if (beside == "")
    beside = getDirectory("home");
Dialog.create("pydm3d: segment");
Dialog.addDirectory("Result folder", beside + File.getNameWithoutExtension(getTitle()) + "-pydm3d");
addSegmentFields();
Dialog.show();
folder = chosenPath("a result folder");
options = segmentOptions();

image = imageArguments(folder);
pydm3d(Array.concat(newArray("segment", "--output=" + folder), image, options), true);
showOutlines(folder, newArray(0));
