package rs.storm.bridge;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.Deque;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Copies what a child prints to the worker's log, and keeps the end for when it dies. */
final class ChildLog {
    private static final int MAX_LINE_BYTES = 8192;
    private static final int KEPT_LINES = 12;

    private final Logger log;
    private final Deque<String> lastLines = new ArrayDeque<>();

    ChildLog(String component) {
        log = LoggerFactory.getLogger("rust." + component);
    }

    /** Gives the next line, cut into pieces if it is very long, or null at the end. */
    static String readLine(InputStream in) throws IOException {
        ByteArrayOutputStream line = new ByteArrayOutputStream();
        for (int next = in.read(); next != '\n'; next = in.read()) {
            if (next < 0) {
                if (line.size() == 0) {
                    return null;
                }
                break;
            }
            line.write(next);
            if (line.size() == MAX_LINE_BYTES) {
                break;
            }
        }
        return new String(line.toByteArray(), StandardCharsets.UTF_8);
    }

    void copy(InputStream in) {
        try {
            for (String line = readLine(in); line != null; line = readLine(in)) {
                add(line);
            }
        } catch (IOException closed) {
            log.debug("The child's output was closed", closed);
        }
    }

    /** Lines from {@code tracing} start with their level, padded to five characters. */
    void add(String line) {
        if (line.startsWith("ERROR ")) {
            log.error("{}", line.substring(6));
        } else if (line.startsWith(" WARN ")) {
            log.warn("{}", line.substring(6));
        } else {
            // The child has filtered by level already, so its DEBUG lines are wanted.
            log.info("{}", line.startsWith(" INFO ") ? line.substring(6) : line);
        }
        synchronized (lastLines) {
            if (lastLines.size() == KEPT_LINES) {
                lastLines.removeFirst();
            }
            lastLines.addLast(line);
        }
    }

    String lastLines() {
        synchronized (lastLines) {
            return String.join("\n", lastLines);
        }
    }
}
