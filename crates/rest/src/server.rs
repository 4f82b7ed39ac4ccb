//! The thread that accepts connections, and the bounds on them.

use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use db2stream_config::{Listener, RestLimits, RestSettings, Routes};
use db2stream_herder::Herder;
use db2stream_model::{Error, Result};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslContext};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_openssl::SslStream;

use crate::listen::{Bound, Socket};
use crate::loggers::Loggers;
use crate::routes;
use crate::worker::Worker;

const LARGEST_HEADERS: usize = 64 << 10;
/// This also frees the place of a client that never reads its replies.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(600);
/// After a failed `accept`, as when the process is out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

/// Answers requests until it is dropped.
pub struct Server(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Bound {
    pub fn serve(mut self, herder: Herder, loggers: Arc<Loggers>) -> Result<Server> {
        let worker = Arc::new(Worker::new(herder, loggers, self.settings.limits));
        let sockets = std::mem::take(&mut self.sockets);
        if sockets.is_empty() {
            return Ok(Server(None));
        }
        start(sockets, &self.settings, &worker).or_else(|error| {
            self.skip_if_optional(Error::permanent(
                format!("cannot start the REST API: {error}"),
                "Raise the limits on processes, open files or memory.",
            ))?;
            Ok(Server(None))
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            drop(thread.join());
        }
    }
}

fn start(
    sockets: Vec<Socket>,
    settings: &RestSettings,
    worker: &Arc<Worker>,
) -> io::Result<Server> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("rest-call")
        .build()?;
    for socket in sockets {
        let _context = runtime.enter();
        announce(&socket, settings);
        let port = Port {
            router: routes::router(&socket, settings, worker),
            tls: socket.tls,
            limits: settings.limits,
        };
        runtime.spawn(Arc::new(port).accept(TcpListener::from_std(socket.tcp)?));
    }
    let (stop, stopped) = oneshot::channel();
    let thread = thread::Builder::new().name("rest".into()).spawn(move || {
        drop(runtime.block_on(stopped));
        // A call that waits for Kafka must not hold up the end of the process.
        runtime.shutdown_background();
    })?;
    Ok(Server(Some((stop, thread))))
}

fn announce(socket: &Socket, settings: &RestSettings) {
    let listener = &socket.listener;
    let url = format!("{}://{}", listener.scheme(), socket.address);
    match listener.routes {
        Routes::All | Routes::AllButAdmin => tracing::info!("the REST API listens on {url}"),
        Routes::Admin => tracing::info!("the admin routes listen on {url}"),
        Routes::Monitoring => tracing::info!("the probes and metrics listen on {url}"),
    }
    if let Some(risk) = risk(listener, socket.address.ip(), settings) {
        tracing::warn!("{url} {risk}");
    }
}

fn risk(listener: &Listener, address: IpAddr, settings: &RestSettings) -> Option<&'static str> {
    if listener.routes == Routes::Monitoring || address.is_loopback() {
        None
    } else if !settings.asks_for_login() && !listener.requires_certificate() {
        Some(
            "lets whoever reaches it control this worker. Set rest.auth.basic.users or \
             rest.auth.bearer.tokens, or require client certificates.",
        )
    } else {
        let risk = "gets credentials unencrypted. Use https in `listeners`.";
        listener.tls.is_none().then_some(risk)
    }
}

/// What the connections of one listener share.
struct Port {
    router: Router,
    tls: Option<SslContext>,
    limits: RestLimits,
}

impl Port {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let places = Arc::new(Semaphore::new(self.limits.connections));
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let port = Arc::clone(&self);
                    tokio::spawn(async move {
                        if let Err(error) = port.serve_connection(stream).await {
                            tracing::debug!("the connection from {peer} ended: {error}");
                        }
                        drop(place);
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("the REST API cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn serve_connection(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(context) = &self.tls else {
            return self.answer(stream).await;
        };
        let mut stream = SslStream::new(Ssl::new(context)?, stream)?;
        let handshake = timeout(self.limits.read_timeout, Pin::new(&mut stream).accept());
        handshake.await?.map_err(io::Error::other)?;
        self.answer(stream).await
    }

    async fn answer(&self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let service = TowerToHyperService::new(self.router.clone());
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(self.limits.read_timeout)
            .max_buf_size(LARGEST_HEADERS)
            .title_case_headers(true)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection);
        if let Ok(outcome) = timeout(CONNECTION_LIFETIME, connection.as_mut()).await {
            return outcome.map_err(io::Error::other);
        }
        connection.as_mut().graceful_shutdown();
        let last_request = self.limits.read_timeout + self.limits.request_timeout;
        let outcome = timeout(last_request, connection).await?;
        outcome.map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_beyond_loopback_is_warned_of() {
        let listener = Listener {
            host: String::new(),
            port: 0,
            tls: None,
            routes: Routes::All,
        };
        let (loopback, all) = (IpAddr::from([127, 0, 0, 1]), IpAddr::from([0; 4]));
        let mut settings = RestSettings::default();
        assert_eq!(risk(&listener, loopback, &settings), None);
        assert!(risk(&listener, all, &settings).unwrap().contains("whoever"));
        settings.tokens.push("token".into());
        assert!(
            risk(&listener, all, &settings)
                .unwrap()
                .contains("unencrypted")
        );
    }
}
