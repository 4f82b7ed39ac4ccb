package shim;

import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.function.BooleanSupplier;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** Runs db2stream, and hands the test what a consumer of its topics gets. */
public final class ShimTask extends SourceTask {
    private static final String BOOTSTRAP = System.getProperty("suite.bootstrap");
    private static String lastTest;

    private Topics topics;
    private Db2stream db2stream;
    private Status status;

    /** Gives a new test an empty broker. It is no part of the task's start, which has a deadline. */
    public static void prepareBroker() {
        var test = System.getProperty("suite.test");
        if (test.equals(lastTest)) {
            return;
        }
        try {
            Topics.deleteAll(BOOTSTRAP);
        } catch (ExecutionException | InterruptedException error) {
            throw new ConnectException(error);
        }
        lastTest = test;
    }

    @Override
    public synchronized void start(Map<String, String> settings) {
        try {
            topics = new Topics(BOOTSTRAP, context.offsetStorageReader());
            db2stream = new Db2stream(BOOTSTRAP, settings, LogLines::relay);
            status = new Status(db2stream, settings.get("topic.prefix"));
            // Without a snapshot, the tests take it that the connector has its position moments after its start.
            await("no_data".equals(settings.get("snapshot.mode")) ? status::streamsOrRetries : db2stream::listens);
        } catch (IOException | InterruptedException | RuntimeException error) {
            stop();
            throw new ConnectException(error);
        }
    }

    /** The engine gives a start its deadline. */
    private void await(BooleanSupplier hasStarted) throws InterruptedException {
        while (!hasStarted.getAsBoolean() && db2stream.exitCode().isEmpty()) {
            Thread.sleep(20);
        }
        db2stream.checkExitCode();
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
        var records = next();
        if (records.isEmpty()) {
            Thread.sleep(50);
        }
        return records;
    }

    private synchronized List<SourceRecord> next() {
        if (topics == null) {
            return List.of();
        }
        var exitCode = db2stream.exitCode();
        var records = exitCode.isPresent() ? topics.readRest() : topics.read(status.acknowledgedRecords());
        if (records.isEmpty() && exitCode.isPresent()) {
            db2stream.checkExitCode();
        }
        return records;
    }

    @Override
    public synchronized void stop() {
        if (status != null) {
            status.close();
        }
        if (db2stream != null) {
            db2stream.close();
        }
        if (topics != null) {
            topics.close();
        }
        topics = null;
    }

    @Override
    public String version() {
        return "db2stream";
    }
}
