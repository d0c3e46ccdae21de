// Segments and tracks every TIFF and OME-Zarr movie in a folder. Each gets a result folder.
// Run it again to carry on after an interruption.

Dialog.create("pydm3d: process a folder");
Dialog.addDirectory("Movies", "");
Dialog.addDirectory("Results", "");
addSegmentFields();
Dialog.show();
input = chosenPath("the folder of movies");
output = chosenPath("a folder for the results");
options = segmentOptions();

names = getFileList(input);
Array.sort(names);
movies = newArray(0);
for (i = 0; i < names.length; i++) {
    if (matches(names[i], "(?i)[^.].*\\.(tif|tiff|zarr/)"))
        movies = Array.concat(movies, input + File.separator + replace(names[i], "/", ""));
}
if (movies.length == 0)
    exit("There is no TIFF or OME-Zarr movie in\n" + input);
if (movies.length == 1) // pydm3d makes subfolders only for several.
    output = output + File.separator + replace(File.getName(movies[0]), "(?i)(\\.ome)?\\.[a-z]+$", "");
pydm3d(Array.concat(newArray("segment", "--output=" + output), movies, options), true);
