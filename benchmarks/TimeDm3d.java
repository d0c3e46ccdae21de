import com.sun.management.OperatingSystemMXBean;
import deformablemesh.DeformableMesh3DTools;
import deformablemesh.MeshDetector;
import deformablemesh.MeshImageStack;
import deformablemesh.externalenergies.PerpendicularIntensityEnergy;
import deformablemesh.geometry.ConnectionRemesher;
import deformablemesh.geometry.DeformableMesh3D;
import deformablemesh.io.MeshReader;
import deformablemesh.io.MeshWriter;
import deformablemesh.track.Track;
import deformablemesh.util.Create3DTrainingDataFromMeshes;
import ij.IJ;
import ij.ImagePlus;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** Runs one job in DM3D and prints "cpu, stage, seconds" lines. java.py describes the jobs. */
public class TimeDm3d {
    /** Short jobs repeat for this many CPU seconds to warm up, and then as long again. */
    static final double ENOUGH = 3;

    static double cpu() {
        return ((OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean())
                .getProcessCpuTime() / 1e9;
    }

    /** Prints the least of up to three mean times; a job of over ten seconds runs once. */
    static <T> T time(String stage, Callable<T> job) throws Exception {
        T result = null;
        double least = Double.MAX_VALUE, begun = cpu();
        for (int round = 0; round < 3 && cpu() - begun < 10; round++) {
            double start = cpu();
            int runs = 0;
            do {
                result = job.call();
                runs++;
            } while (cpu() - start < (round == 0 ? ENOUGH : ENOUGH / 3));
            least = Math.min(least, (cpu() - start) / runs);
        }
        System.out.println("cpu\t" + stage + "\t" + least);
        return result;
    }

    /** Returns a copy of a mesh after 100 steps with the paper's values. */
    static DeformableMesh3D deform(MeshImageStack stack, DeformableMesh3D start, double weight) {
        DeformableMesh3D mesh = DeformableMesh3DTools.copyOf(start);
        mesh.ALPHA = 1;
        mesh.BETA = 0.1;
        mesh.GAMMA = 1000;
        mesh.addExternalEnergy(new PerpendicularIntensityEnergy(stack, mesh, weight));
        mesh.reshape();
        for (int step = 0; step < 100; step++) mesh.update();
        return mesh;
    }

    static DeformableMesh3D grow(MeshImageStack stack, DeformableMesh3D mesh) {
        for (int round = 0; round < 8; round++) {
            ConnectionRemesher remesher = new ConnectionRemesher();
            remesher.setMinAndMaxLengths(0.75 / stack.SCALE, 1.6 / stack.SCALE);
            mesh = remesher.remesh(deform(stack, mesh, -0.1));
        }
        return mesh;
    }

    @SuppressWarnings("unchecked")
    static List<DeformableMesh3D> seeds(MeshImageStack stack, int level) throws Exception {
        MeshDetector detector = new MeshDetector(stack);
        Method guess;
        try {
            guess = MeshDetector.class.getDeclaredMethod("guessMeshes", int.class);
        } catch (NoSuchMethodException successor) { // It takes the levels from fields.
            guess = MeshDetector.class.getDeclaredMethod("guessMeshes");
            set(detector, "thresholdLevel", level);
            set(detector, "nextLevel", 0);
            detector.spheres = true; // Its default. It has no ray cast, and its fill takes minutes.
        }
        guess.setAccessible(true);
        Object[] arguments = guess.getParameterCount() == 0 ? new Object[0] : new Object[] {level};
        return (List<DeformableMesh3D>) guess.invoke(detector, arguments);
    }

    static void set(MeshDetector detector, String name, int value) throws Exception {
        Field field = MeshDetector.class.getDeclaredField(name);
        field.setAccessible(true);
        field.setInt(detector, value);
    }

    static List<Track> run(String job, ImagePlus image, List<Track> given, String level)
            throws Exception {
        if (job.equals("training")) {
            time("labels", () -> {
                Create3DTrainingDataFromMeshes maker = new Create3DTrainingDataFromMeshes(given, image);
                maker.run(0);
                return maker.getLabeledStack();
            });
            return given;
        }
        MeshImageStack stack = new MeshImageStack(image);
        List<DeformableMesh3D> starts = new ArrayList<>();
        for (Track track : given) starts.add(track.getMesh(0));
        if (job.equals("nuclei")) {
            starts.addAll(time("seeds", () -> seeds(stack, Integer.parseInt(level))));
        }
        List<Track> made = time("deform", () -> {
            List<Track> tracks = new ArrayList<>();
            for (DeformableMesh3D start : starts) {
                Track track = new Track("red-" + tracks.size());
                track.addMesh(0, job.equals("membranes") ? grow(stack, start) : deform(stack, start, -0.05));
                tracks.add(track);
            }
            return tracks;
        });
        if (!job.equals("steps") && !made.isEmpty()) {
            time("labels", () -> DeformableMesh3DTools.createUniqueLabelsRepresentation(stack, made));
        }
        return made;
    }

    public static void main(String[] args) {
        try {
            if (args[0].equals("files")) {
                List<Track> tracks = time("read", () -> MeshReader.loadMeshes(new File(args[1])));
                time("write", () -> {
                    new File(args[2]).delete();
                    MeshWriter.saveMeshes(new File(args[2]), tracks);
                    return null;
                });
            } else if (!args[0].equals("check")) {
                List<Track> given = MeshReader.loadMeshes(new File(args[2]));
                List<Track> made = run(args[0], IJ.openImage(args[1]), given, args[args.length - 1]);
                MeshWriter.saveMeshes(new File(args[3]), made);
            }
        } catch (Throwable error) {
            error.printStackTrace();
            System.exit(1);
        }
        System.exit(0); // DM3D's thread pool would keep the JVM alive.
    }
}
