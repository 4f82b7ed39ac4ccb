package shim;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.TreeMap;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.apache.kafka.connect.errors.ConnectException;

/** One process of `db2stream run`, with the test's settings. */
final class Db2stream implements AutoCloseable {
    static final String OFFSETS_TOPIC = "connect-offsets";
    private static final String LISTENS = "the REST API listens on ";
    /** The embedded engine mixes its own settings into the connector's. */
    private static final List<String> ENGINE_KEYS =
            List.of("offset.", "bootstrap.servers", "record.processing.", "errors.retry.", "internal.task.");

    final String connector;
    private final Process process;
    private final CompletableFuture<Void> log;
    private volatile String refusal = "";
    private volatile String url;
    private volatile boolean hasBegunStreaming;

    Db2stream(String bootstrap, Map<String, String> settings, Consumer<String> onLogLine) throws IOException {
        connector = settings.get("name");
        var config = new TreeMap<>(settings);
        config.keySet().removeIf(key -> ENGINE_KEYS.stream().anyMatch(key::startsWith));
        new ObjectMapper().writeValue(Path.of("connector.json").toFile(), Map.of("name", connector, "config", config));
        Files.write(Path.of("worker.properties"), List.of(
                "bootstrap.servers=" + bootstrap,
                "listeners=http://127.0.0.1:0",
                "offset.storage.topic=" + OFFSETS_TOPIC,
                "offset.storage.partitions=1"));
        // What a post processor does with each change is logged at the debug level.
        var level = config.containsKey("post.processors") ? "debug" : "info";
        process = new ProcessBuilder(System.getProperty("suite.db2stream"), "run", "--log-level", level, "worker.properties", "connector.json")
                .redirectErrorStream(true).start();
        Runtime.getRuntime().addShutdownHook(new Thread(process::destroyForcibly));
        log = CompletableFuture.runAsync(() -> process.inputReader().lines().forEach(line -> {
            System.out.println("db2stream: " + line);
            if (line.contains(LISTENS)) {
                url = line.substring(line.indexOf(LISTENS) + LISTENS.length());
            }
            hasBegunStreaming |= line.contains("Now streaming from");
            LogLines.refusal(line).ifPresent(error -> refusal = ": " + error);
            onLogLine.accept(line);
        }), task -> new Thread(task).start());
    }

    /** Fails if the process has ended with an error. */
    void checkExitCode() {
        int code = exitCode().orElse(0);
        if (code != 0) {
            log.join();
            throw new ConnectException("db2stream ended with exit code " + code + refusal);
        }
    }

    boolean listens() {
        return url != null;
    }

    /** Fails before the API listens, and after the process has ended. */
    String get(String path) throws IOException {
        if (!listens()) {
            throw new IOException("db2stream does not listen yet");
        }
        try (var reply = URI.create(url + path).toURL().openStream()) {
            return new String(reply.readAllBytes(), StandardCharsets.UTF_8);
        }
    }

    /** No metric shows this while Capture has yet to start. */
    boolean isStreaming() {
        return hasBegunStreaming && process.isAlive();
    }

    OptionalInt exitCode() {
        return process.isAlive() ? OptionalInt.empty() : OptionalInt.of(process.exitValue());
    }

    @Override
    public void close() {
        // Sends SIGTERM, and unlike Process.destroy leaves the log open.
        process.toHandle().destroy();
        process.onExit().orTimeout(30, TimeUnit.SECONDS).whenComplete((ended, timeout) -> process.toHandle().destroyForcibly()).join();
    }
}
