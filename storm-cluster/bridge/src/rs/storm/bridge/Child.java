package rs.storm.bridge;

import java.io.DataInputStream;
import java.io.EOFException;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import org.apache.storm.task.TopologyContext;

/** One run of the Rust executable, and the pipes to it. */
final class Child {
    /** Ends the first line of the protocol, after the child's pid. It names the protocol's version. */
    private static final String GREETING = " storm-rust-bridge/2";

    private final Process process;
    private final DataInputStream frames;
    private final ChildLog log;
    private final Thread logCopier;
    private final File pidDir;
    private File pidFile;
    private ByteBuffer frame = ByteBuffer.allocate(4096);

    Child(TopologyContext context) throws IOException {
        process = new ProcessBuilder("sh", "storm-rust/launch.sh")
            .directory(new File(context.getCodeDir()))
            .start();
        frames = new DataInputStream(process.getInputStream());
        log = new ChildLog(context.getThisComponentId());
        logCopier = daemon(Thread.currentThread().getName() + "-log", () -> log.copy(process.getErrorStream()));
        // The supervisor signals the pids under the worker's own directory, which is where it starts
        // the worker. The context names another directory, that nothing reads.
        File watched = new File("pids");
        pidDir = watched.isDirectory() ? watched : new File(context.getPIDDir());
    }

    static Thread daemon(String name, Runnable work) {
        Thread thread = daemons(name).newThread(work);
        thread.start();
        return thread;
    }

    static ThreadFactory daemons(String name) {
        return work -> {
            Thread thread = new Thread(work, name);
            thread.setDaemon(true);
            return thread;
        };
    }

    /** Whatever the program prints before it becomes a worker goes to the log. */
    void awaitGreeting() throws IOException {
        for (String line = ChildLog.readLine(frames); line != null; line = ChildLog.readLine(frames)) {
            if (line.matches("[0-9]+" + GREETING)) {
                pidFile = new File(pidDir, line.substring(0, line.indexOf(' ')));
                Files.write(pidFile.toPath(), new byte[0]);
                return;
            }
            if (!line.isEmpty()) {
                log.add(line);
            }
        }
        throw new EOFException();
    }

    /** Gives the next frame from its kind on. It is valid until the next call. */
    ByteBuffer read() throws IOException {
        int length = frames.readInt();
        if (length < 1 || length > Frame.MAX_BYTES) {
            throw new IOException("it sent a frame of " + length + " bytes");
        }
        if (frame.capacity() < length) {
            frame = ByteBuffer.allocate(Math.min(2 * length, Frame.MAX_BYTES));
        }
        frames.readFully(frame.array(), 0, length);
        frame.clear();
        frame.limit(length);
        return frame;
    }

    /** Waits while the pipe is full. Gives false if the child is gone. */
    synchronized boolean write(Frame out) {
        try {
            out.writeTo(process.getOutputStream());
            return true;
        } catch (IOException gone) {
            return false;
        }
    }

    /** The end of its input tells the child to clean up and exit. */
    void halt(long waitMillis) throws InterruptedException {
        daemon("rust-halt", () -> {
            try {
                process.getOutputStream().close();
            } catch (IOException gone) {
                kill();
            }
        });
        if (!process.waitFor(waitMillis, TimeUnit.MILLISECONDS)) {
            kill();
        }
    }

    void kill() {
        process.destroyForcibly();
    }

    /** Makes sure that the process has ended, and gives its exit status. */
    int reap() throws InterruptedException {
        if (process.waitFor(1, TimeUnit.SECONDS)) {
            logCopier.join(1000);
        }
        kill();
        int status = process.waitFor();
        if (pidFile != null && !pidFile.delete()) {
            log.add("could not delete " + pidFile);
        }
        return status;
    }

    String lastOutput() {
        return log.lastLines();
    }
}
