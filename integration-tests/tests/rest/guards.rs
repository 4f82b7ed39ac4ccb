//! Who gets an answer, and the bounds on requests.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::Result;
use integration_tests::http::{Api, LISTENING};
use integration_tests::{DEADLINE, Process, store};
use serde_json::json;

use super::{creation, empty_worker, pipeline, worker_command};

const ANY_PORT: &str = "http://127.0.0.1:0";

#[test]
fn logins_and_tokens_guard_all_but_the_probes() -> Result<()> {
    let mut pipeline = pipeline()?;
    (pipeline.worker)
        .set("rest.auth.basic.users", "ann:first:secret, bob:${env:BOB}")
        .set("rest.auth.bearer.tokens", "${env:TOKEN}")
        .set("admin.listeners", ANY_PORT)
        .set("rest.monitoring.listeners", ANY_PORT);
    let mut command = worker_command(&pipeline)?;
    command.envs([("BOB", "second-secret"), ("TOKEN", "third-secret")]);
    let mut worker = Process::spawn(command.args(["--log-level", "debug"]))?;
    let api = Api::of(&mut worker)?;
    let admin = Api::at(&Api::logged_url(&mut worker, "admin routes listen on ")?);
    let monitoring = Api::at(&Api::logged_url(&mut worker, "metrics listen on ")?);

    let saying = |text| api.with_header("Authorization", text);
    for stranger in [
        api.clone(),
        api.with_login("ann", "second-secret"),
        api.with_login("ann", ""),
        saying("Bearer third-secre"),
        saying("Bearer ann:first:secret"),
        saying("Bearer"),
        saying("Basic !"),
    ] {
        for path in ["/", "/connectors/", "/metrics", "/livez/x"] {
            let reply = stranger.get(path)?;
            assert_eq!(reply.expect(401)?["error_code"], 401);
            assert!(reply.headers["www-authenticate"].starts_with("Basic"));
        }
        (stranger.post("/connectors", &creation(&pipeline))?).expect(401)?;
        assert_eq!(stranger.get("/livez")?.status, 200);
    }
    for known in [
        api.with_login("ann", "first:secret"),
        api.with_login("bob", "second-secret"),
        saying("bearer third-secret"),
    ] {
        assert_eq!(known.get("/connectors")?.expect(200)?, json!([]));
        assert!(known.get("/metrics")?.text.contains("db2stream_build_info"));
        known.get("/admin/loggers")?.expect(404)?;
    }
    admin.get("/admin/loggers")?.expect(401)?;
    (admin
        .with_login("ann", "first:secret")
        .get("/admin/loggers")?)
    .expect(200)?;
    assert_eq!(monitoring.get("/metrics")?.status, 200);
    assert_eq!(monitoring.get("/readyz")?.status, 200);
    monitoring.get("/connectors")?.expect(404)?;
    monitoring.get("/admin/loggers")?.expect(404)?;
    worker.terminate()?;
    assert!(!worker.log().contains("secret"), "{}", worker.log());
    Ok(())
}

#[test]
fn tls_takes_javas_stores_and_can_require_a_certificate() -> Result<()> {
    // Without a prefixed key, the worker's own `ssl.*` keys apply.
    for (prefix, client_auth) in [("listeners.https.", "required"), ("", "none")] {
        let mut pipeline = pipeline()?;
        pipeline.worker.set("listeners", "https://127.0.0.1:0");
        pipeline.worker.set("security.protocol", "PLAINTEXT");
        for (key, value) in [
            ("keystore.location", store("server.p12")?.as_str()),
            ("keystore.password", "store-secret"),
            ("truststore.location", &store("truststore.jks")?),
            ("client.auth", client_auth),
        ] {
            pipeline.worker.set(&format!("{prefix}ssl.{key}"), value);
        }
        let (_worker, api) = empty_worker(&pipeline)?;
        assert!(
            Api::at(&api.url().replace("https", "http"))
                .get("/")
                .is_err()
        );
        let anonymous = Api::secure(api.url(), None)?.get("/");
        assert_eq!(anonymous.is_ok(), client_auth == "none", "{anonymous:?}");
        Api::secure(api.url(), Some("client"))?
            .get("/")?
            .expect(200)?;
    }
    Ok(())
}

#[test]
fn a_certificate_of_another_authority_is_turned_away() -> Result<()> {
    let mut pipeline = pipeline()?;
    (pipeline.worker)
        .set("listeners", "https://127.0.0.1:0")
        .set(
            "listeners.https.ssl.keystore.location",
            store("server.p12")?,
        )
        .set("listeners.https.ssl.keystore.password", "store-secret")
        .set(
            "listeners.https.ssl.truststore.location",
            store("other-ca.pem")?,
        )
        .set("ssl.client.auth", "required");
    let mut worker = Process::spawn(worker_command(&pipeline)?.args(["--log-level", "debug"]))?;
    let url = Api::logged_url(&mut worker, LISTENING)?;
    assert!(Api::secure(&url, Some("client"))?.get("/").is_err());
    worker.wait_for_log("certificate verify failed").map(drop)
}

#[test]
fn connectors_from_files_run_without_an_api_that_cannot_be_opened() -> Result<()> {
    let taken = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", taken.local_addr()?);
    for (key, value, complaint, code) in [
        ("listeners", url.as_str(), "cannot listen on", 1),
        (
            "rest.extension.classes",
            "com.example.Guard",
            "stays closed",
            2,
        ),
        ("ssl.client.auth", "required", "stays closed", 2),
    ] {
        let mut pipeline = pipeline()?;
        pipeline.worker.set(key, value);
        let log = pipeline.run_to_end()?.log();
        assert!(log.contains(complaint) && !log.contains(LISTENING), "{log}");
        assert_eq!(pipeline.events("T")?.len(), 1);

        let mut alone = Process::spawn(&mut worker_command(&pipeline)?)?;
        alone.expect_exit(code)?;
        assert!(alone.log().contains(complaint), "{}", alone.log());
    }
    Ok(())
}

#[test]
fn only_a_named_web_page_can_drive_the_api() -> Result<()> {
    let mut pipeline = pipeline()?;
    (pipeline.worker)
        .set("access.control.allow.origin", "*, https://ui.example")
        .set("access.control.allow.methods", "GET,PUT")
        .set("rest.allowed.hosts", "tunnel.example")
        .set("response.http.headers.config", "add X-Frame-Options: DENY");
    let (_worker, api) = empty_worker(&pipeline)?;
    let body = creation(&pipeline);
    for (header, value, status) in [
        ("Origin", "https://page.example", 403),
        ("Origin", "null", 403),
        ("Origin", "https://ui.example", 403),
        ("Host", "page.example:8083", 403),
        ("Host", "localhost.page.example", 403),
        ("Content-Type", "text/plain", 415),
        ("Content-Type", "application/x-www-form-urlencoded", 415),
    ] {
        let reply = api.with_header(header, value).post("/connectors", &body)?;
        reply.expect(status)?;
        assert_eq!(reply.headers["x-frame-options"], "DENY");
    }
    let page = api.with_header("Origin", "https://page.example");
    page.call("POST", "/connectors/c/restart")?.expect(403)?;
    let preflight = page.call("OPTIONS", "/connectors")?;
    assert!(
        !preflight
            .headers
            .contains_key("access-control-allow-origin")
    );

    let ui = api.with_header("Origin", "https://ui.example");
    let preflight = ui.call("OPTIONS", "/connectors")?;
    assert_eq!(preflight.headers["access-control-allow-methods"], "GET,PUT");
    let reply = ui.get("/connectors")?;
    assert_eq!(reply.expect(200)?, json!([]));
    assert_eq!(
        reply.headers["access-control-allow-origin"],
        "https://ui.example"
    );
    for host in ["LOCALHOST:1", "[::1]:1", "tunnel.example"] {
        api.with_header("Host", host).get("/")?.expect(200)?;
    }
    Ok(())
}

#[test]
fn bodies_slow_clients_and_connections_are_bounded() -> Result<()> {
    let mut pipeline = pipeline()?;
    (pipeline.worker)
        .set("rest.max.request.bytes", 1024)
        .set("rest.max.connections", 1)
        .set("rest.read.timeout.ms", 1000);
    let (_worker, api) = empty_worker(&pipeline)?;
    let large = json!({"level": "x".repeat(1024)});
    api.put("/admin/loggers/a", &large)?.expect(413)?;

    let begin = |request: &str| {
        let mut stream = TcpStream::connect(api.url().trim_start_matches("http://"))?;
        stream.set_read_timeout(Some(DEADLINE))?;
        stream.write_all(request.as_bytes()).map(|()| stream)
    };
    let mut without_headers = begin("GET / HTTP/1.1\r\n")?;
    let mut without_body = begin("POST /connectors HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")?;
    api.get("/")?.expect(200)?;
    // That had to wait for the one place, so the request without a body has ended by now.
    let mut reply = String::new();
    without_body.set_nonblocking(true)?;
    without_body.read_to_string(&mut reply)?;
    assert!(reply.contains("rest.read.timeout.ms"), "{reply}");
    without_headers.read_to_string(&mut reply)?;
    Ok(())
}

#[test]
fn slow_clients_do_not_delay_the_probes() -> Result<()> {
    let mut pipeline = pipeline()?;
    (pipeline.worker)
        .set("rest.max.connections", 2)
        .set("rest.read.timeout.ms", 600_000);
    let (_worker, api) = empty_worker(&pipeline)?;
    let mut slow = Vec::new();
    for request in [
        "POST /connectors HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
        "",
    ]
    .repeat(70)
    {
        let mut stream = TcpStream::connect(api.url().trim_start_matches("http://"))?;
        stream.write_all(request.as_bytes())?;
        slow.push(stream);
    }
    for path in ["/livez", "/readyz", "/health", "/metrics"] {
        assert_eq!(api.get(path)?.status, 200, "{path}");
    }
    slow[1].set_read_timeout(Some(DEADLINE))?;
    assert_eq!(
        slow[1].read(&mut [0])?,
        0,
        "the oldest silent one is closed"
    );
    Ok(())
}

#[test]
fn a_request_that_waits_for_kafka_times_out_while_the_probes_answer() -> Result<()> {
    let mut pipeline = pipeline()?;
    let _down = pipeline.proxy_for_broker()?;
    pipeline.worker.set("rest.request.timeout.ms", 1000);
    let mut worker = pipeline.spawn()?;
    let api = Api::of(&mut worker)?;
    let offsets = format!("/connectors/{}/offsets", pipeline.name);
    worker.wait_for("a time-out", |_| {
        let reply = api.get(&offsets)?;
        Ok((reply.status == 500 && reply.text.contains("Request timed out")).then_some(()))
    })?;
    assert_eq!(api.get("/livez")?.status, 200);
    Ok(())
}
