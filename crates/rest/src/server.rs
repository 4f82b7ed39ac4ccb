//! The thread that accepts connections, and the bounds on them.

use std::collections::VecDeque;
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
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslContext};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::{self, AbortHandle};
use tokio::time::{sleep, timeout};
use tokio_openssl::SslStream;

use crate::guard::PROBES;
use crate::listen::{Bound, Socket};
use crate::loggers::Loggers;
use crate::routes;
use crate::worker::Worker;

const LARGEST_HEADERS: usize = 64 << 10;
/// This also frees the place of a client that never reads its replies.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(600);
/// The connections that are open without a [`Place`]. For one more, the oldest is closed.
const MOST_WAITING: usize = 128;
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
            places: Arc::new(Semaphore::new(settings.limits.connections)),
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
    places: Arc<Semaphore>,
}

/// A connection's share of `rest.max.connections`, which it takes at its first request to the API.
/// Probes and scrapes need none, so no other client can keep them waiting.
type Place = Arc<OnceCell<Option<OwnedSemaphorePermit>>>;

impl Port {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut waiting = VecDeque::<(std::sync::Weak<_>, AbortHandle)>::new();
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let (port, place) = (Arc::clone(&self), Place::default());
                    let watched = Arc::downgrade(&place);
                    let task = tokio::spawn(async move {
                        if let Err(error) = port.serve_connection(stream, place).await {
                            tracing::debug!("the connection from {peer} ended: {error}");
                        }
                    });
                    waiting.push_back((watched, task.abort_handle()));
                    waiting
                        .retain(|(it, _)| it.upgrade().is_some_and(|it: Place| !it.initialized()));
                    if waiting.len() > MOST_WAITING
                        && let Some((_, oldest)) = waiting.pop_front()
                    {
                        oldest.abort();
                    }
                    // Lets a probe be answered before a burst of connections makes it the oldest.
                    task::yield_now().await;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!("the REST API cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn serve_connection(&self, stream: TcpStream, place: Place) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let Some(context) = &self.tls else {
            return self.answer(stream, place).await;
        };
        let mut stream = SslStream::new(Ssl::new(context)?, stream)?;
        let handshake = timeout(self.limits.read_timeout, Pin::new(&mut stream).accept());
        handshake.await?.map_err(io::Error::other)?;
        self.answer(stream, place).await
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        place: Place,
    ) -> io::Result<()> {
        let routes = TowerToHyperService::new(self.router.clone());
        let places = Arc::clone(&self.places);
        let service = service_fn(move |request: Request<Incoming>| {
            let (routes, places, place) = (routes.clone(), Arc::clone(&places), Arc::clone(&place));
            async move {
                let path = request.uri().path().trim_end_matches('/');
                if !PROBES.contains(&path) && path != "/metrics" {
                    let take = async move { places.acquire_owned().await.ok() };
                    place.get_or_init(|| take).await;
                }
                routes.call(request).await
            }
        });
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
