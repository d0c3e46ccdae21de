// What the pydm3d macros share. "pydm3d fiji install" puts this file, and a line that sets the
// variable "python", in front of each of them.

// Runs "pydm3d <arguments>" and returns its last line. Progress goes to the status bar, and with
// "logged" the rest goes to the Log window. An error ends the macro with its message.
function pydm3d(arguments, logged) {
    if (!File.exists(python))
        exit("pydm3d is no longer at\n" + python + "\nIn a terminal, run: pydm3d fiji install");
    job = temporaryFile(".job");
    text = "";
    for (i = 0; i < arguments.length; i++)
        text = text + encode("" + arguments[i]) + "\n";
    File.saveString(text, job);
    setOption("WaitForCompletion", false);
    exec(python, "-P", "-m", "pydm3d.fiji.relay", job);

    showStatus("pydm3d " + arguments[0] + "...");
    started = getTime();
    while (!File.exists(job + ".log")) {
        if (getTime() - started > 120000)
            exit("pydm3d did not start. In a terminal, run: pydm3d fiji doctor");
        wait(50);
    }
    read = 0;
    last = "";
    error = "";
    status = "";
    while (status == "") {
        wait(100);
        text = "" + File.openAsRawString(job + ".log", parseFloat(File.length(job + ".log")) + 1);
        while (read <= lastIndexOf(text, "\n")) {
            end = indexOf(text, "\n", read);
            line = replace(substring(text, read, end), "\r", "");
            read = end + 1;
            if (startsWith(line, "exit")) {
                status = line;
            } else {
                last = decode(line);
                if (startsWith(last, "Error: ") || error != "")
                    error = error + last + "\n";
                else if (matches(last, ".*: [0-9]+/[0-9]+"))
                    showStep(last);
                else if (logged || startsWith(last, "Warning: "))
                    print(last);
            }
        }
    }
    deleted = File.delete(job);
    deleted = File.delete(job + ".log");
    showProgress(1);
    showStatus("");
    if (status != "exit 0") {
        if (error == "")
            error = "pydm3d stopped unexpectedly. " + last;
        exit(replace(error, "\\. ", ".\n"));
    }
    return last;
}

function showStep(line) {
    counts = split(substring(line, lastIndexOf(line, " ") + 1), "/");
    showStatus("pydm3d: " + line);
    showProgress(parseInt(counts[0]) / parseInt(counts[1]));
}

function encode(text) {
    codes = "";
    for (i = 0; i < lengthOf(text); i++)
        codes = codes + charCodeAt(text, i) + ",";
    return codes;
}

function decode(codes) {
    units = split(codes, ",");
    text = "";
    for (i = 0; i < units.length; i++)
        text = text + fromCharCode(parseInt(units[i]));
    return text;
}

function temporaryFile(extension) {
    return getDirectory("temp") + "pydm3d-" + d2s(getTime(), 0) + "-" + d2s(random * 1e9, 0) + extension;
}

// Returns the text of a dialog's field for a file or folder, which must not be empty.
function chosenPath(what) {
    path = String.trim(Dialog.getString());
    if (path == "")
        exit("Choose " + what + ".");
    if (endsWith(path, "/") || endsWith(path, File.separator))
        path = substring(path, 0, lengthOf(path) - 1);
    return path;
}

// Returns the arguments that name the current image: a file, and then its voxel size. The file is
// the image's own if that is up to date, or else a copy whose name begins with "stem".
function imageArguments(stem) {
    path = getInfo("image.directory") + getInfo("image.filename");
    getDimensions(width, height, channels, slices, frames);
    getVoxelSize(x, y, z, unit);
    question = newArray("fiji", "holds", "unsaved", frames, channels, slices, height, width,
        d2s(z, -9), d2s(y, -9), d2s(x, -9), unit);
    if (getInfo("image.filename") != "" && !is("changes"))
        question[2] = path;
    answer = pydm3d(question, false);
    words = split(answer, " ");
    if (words[0] == "yes" && question[2] == path)
        return newArray(path, "--voxel-size", words[1], words[2], words[3]);
    path = stem + "-image.tif";
    for (n = 2; File.exists(path); n++)
        path = stem + "-image-" + n + ".tif";
    File.makeDirectory(File.getParent(path));
    original = getImageID();
    setBatchMode(true);
    run("Select None");
    run("Duplicate...", "title=pydm3d duplicate");
    saveAs("Tiff", path);
    close();
    setBatchMode(false);
    selectImage(original);
    return newArray(path, "--voxel-size", words[1], words[2], words[3]);
}

// Adds the fields that choose how to segment to a dialog. "segmentOptions" reads them.
function addSegmentFields() {
    Dialog.addString("Nuclei channel (number or name)", "1");
    Dialog.addString("Membranes channel (empty for none)", "");
    Dialog.addNumber("Diameter (0 to estimate)", 0, 1, 6, "micron");
    Dialog.addChoice("Pixels are", newArray("image", "distance", "labels"));
    Dialog.addFile("Model (empty for the built-in one)", "");
    Dialog.addCheckbox("Overwrite an earlier result", false);
}

function segmentOptions() {
    options = newArray(0);
    nuclei = String.trim(Dialog.getString());
    membranes = String.trim(Dialog.getString());
    diameter = Dialog.getNumber();
    options = Array.concat(options, "--from=" + Dialog.getChoice());
    model = String.trim(Dialog.getString());
    if (nuclei != "") options = Array.concat(options, "--nuclei=" + nuclei);
    if (membranes != "") options = Array.concat(options, "--membranes=" + membranes);
    if (diameter != 0) options = Array.concat(options, "--diameter=" + diameter);
    if (model != "") options = Array.concat(options, "--model=" + model);
    if (Dialog.getCheckbox()) options = Array.concat(options, "--overwrite");
    return options;
}

// Adds the outlines of a mesh file or result folder to the ROI Manager, and shows them.
function showOutlines(meshes, extraArguments) {
    rois = temporaryFile(".zip");
    pydm3d(Array.concat(newArray("convert", meshes, rois), extraArguments), false);
    if (parseFloat(File.length(rois)) > 22) // the size of an empty zip file
        roiManager("Open", rois);
    else
        print("There are no outlines in " + meshes);
    deleted = File.delete(rois);
    roiManager("Associate", "true");
    roiManager("Show All without labels");
}
