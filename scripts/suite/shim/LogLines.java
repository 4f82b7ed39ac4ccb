package shim;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.util.Optional;
import java.util.regex.Pattern;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Some tests learn of the connector's state from Debezium's log or errors. Each such text is given when db2stream reports that
 * state, and never otherwise. docs/internals/suite.md lists them.
 */
final class LogLines {
    private static final Logger SNAPSHOT = logger("source.AbstractSnapshotChangeEventSource");
    private static final Logger INCREMENTAL = logger("source.snapshot.incremental.AbstractIncrementalSnapshotChangeEventSource");
    private static final Logger COORDINATOR = logger("ChangeEventSourceCoordinator");
    private static final Logger RESELECT = LoggerFactory.getLogger("io.debezium.processors.reselect.ReselectColumnsPostProcessor");
    private static final Pattern NO_PROCESSOR_TYPE = Pattern.compile("post\\.processors\\.(\\w+)\\.type\\W+is missing");
    private static final Pattern STOPPED = Pattern.compile("The snapshot of (.+) is stopped\\.");

    private LogLines() {
    }

    private static Logger logger(String name) {
        return LoggerFactory.getLogger("io.debezium.pipeline." + name);
    }

    static void ofSnapshots(long completed) {
        repeat(completed, SNAPSHOT, "Snapshot completed");
    }

    static void ofResumes(long resumes) {
        repeat(resumes, COORDINATOR, "Streaming resumed");
    }

    static void ofStoredOffset(String reply) throws IOException {
        var json = new ObjectMapper();
        var signals = json.readTree(json.readTree(reply).findPath("db2stream_signals").asText());
        if (signals.path("incremental").isEmpty()) {
            INCREMENTAL.info("No incremental snapshot in progress");
        }
    }

    /** Takes a line of db2stream's log. */
    static void relay(String line) {
        var stopped = STOPPED.matcher(line);
        if (stopped.find()) {
            INCREMENTAL.info("Removing '[{}]' collections from incremental snapshot", stopped.group(1));
            INCREMENTAL.info("Removed collections from incremental snapshot: {}", stopped.group(1));
        } else if (line.contains("The table is left out of this snapshot")) {
            SNAPSHOT.warn("Snapshot was not completed successfully");
        } else if (line.contains("is ignored: an additional condition lacks")) {
            COORDINATOR.warn("Error while executing requested blocking snapshot.");
        } else if (line.contains("reselects nothing: both kinds of values are switched off")) {
            RESELECT.warn("Reselect post-processor disables both null and unavailable columns, no-reselection will occur.");
        } else if (line.contains("has no column to reselect")) {
            RESELECT.debug("No columns require re-selection.");
        }
    }

    /** Debezium's error, if this line of db2stream's log refuses a setting that Debezium refuses too. */
    static Optional<String> refusal(String line) {
        return NO_PROCESSOR_TYPE.matcher(line).results().findFirst().map(match ->
                "Post processor '%1$s' is missing '%1$s.type' and/or '%1$s.<option>' configurations".formatted(match.group(1)));
    }

    private static void repeat(long times, Logger logger, String line) {
        for (long time = 0; time < times; time++) {
            logger.info(line);
        }
    }
}
