use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicUsize, Ordering};
use std::sync::mpsc::channel;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Stands before a server, so that a test can take the server away and bring it back.
pub struct Proxy {
    port: u16,
    target: String,
    kafka: Option<Arc<KafkaAnswers>>,
    /// How many more bytes the server may send.
    allowance: Arc<AtomicUsize>,
    connections: Arc<AtomicUsize>,
    running: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

impl Proxy {
    /// A proxy that passes bytes as they are. It starts out down.
    pub fn to(target: &str) -> Result<Self> {
        Ok(Self {
            port: free_port()?,
            target: target.into(),
            kafka: None,
            allowance: Arc::new(AtomicUsize::new(usize::MAX)),
            connections: Arc::default(),
            running: None,
        })
    }

    /// A proxy that puts its own address in the broker's answers. It starts out down.
    pub fn to_kafka(target: &str) -> Result<Self> {
        let mut proxies = Self::to_brokers(target, Duration::ZERO)?;
        proxies.pop().context("no broker")
    }

    /// Such a proxy for each broker of a list. Each answer is held for `delay`, and holds up no
    /// request and no other answer meanwhile.
    pub fn to_brokers(targets: &str, delay: Duration) -> Result<Vec<Self>> {
        let (mut proxies, mut ports) = (Vec::new(), Vec::new());
        for target in targets.split(',') {
            let advertised = target
                .strip_prefix("127.0.0.1:")
                .context("the broker is not on 127.0.0.1")?;
            let proxy = Self::to(target)?;
            ports.push([advertised.parse()?, proxy.port].map(|port| u32::from(port).to_be_bytes()));
            proxies.push(proxy);
        }
        let answers = Arc::new(KafkaAnswers { ports, delay });
        for proxy in &mut proxies {
            proxy.kafka = Some(Arc::clone(&answers));
        }
        Ok(proxies)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn up(&mut self) -> Result<()> {
        let listener = TcpListener::bind(self.address())?;
        let stop = Arc::new(AtomicBool::new(false));
        let (stopped, target) = (Arc::clone(&stop), self.target.clone());
        let answers = match &self.kafka {
            Some(answers) => Flow::Kafka(Arc::clone(answers)),
            None => Flow::Limited(Arc::clone(&self.allowance)),
        };
        let connections = Arc::clone(&self.connections);
        let thread = thread::spawn(move || {
            let mut open = Vec::new();
            for client in listener.incoming().flatten() {
                if stopped.load(Ordering::SeqCst) {
                    break;
                }
                connections.fetch_add(1, Ordering::SeqCst);
                // A server that cannot be reached shows as a closed connection.
                open.extend(
                    relay(client, &target, answers.clone())
                        .into_iter()
                        .flatten(),
                );
            }
            for stream in open {
                let _ = stream.shutdown(Shutdown::Both);
            }
        });
        self.running = Some((stop, thread));
        Ok(())
    }

    /// How many it has accepted in all.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// Lets this many more bytes of a plain proxy's server through, after which it seems to hang.
    pub fn hang_after(&self, bytes: usize) {
        self.allowance.store(bytes, Ordering::SeqCst);
    }

    /// Cuts every connection and refuses new ones.
    pub fn down(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            stop.store(true, Ordering::SeqCst);
            let _wakes_the_listener = TcpStream::connect(self.address());
            let _ = thread.join();
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.down();
    }
}

/// A port below those that the kernel hands out, so it stays free while nothing listens on it.
pub fn free_port() -> Result<u16> {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 90) as u16 * 100;
    (0..100)
        .map(|_| first + TAKEN.fetch_add(1, Ordering::Relaxed))
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .context("no free port")
}

#[derive(Clone)]
enum Flow {
    Plain,
    Limited(Arc<AtomicUsize>),
    Kafka(Arc<KafkaAnswers>),
}

struct KafkaAnswers {
    /// Each port that a broker advertises, which clients must not learn, and the one to put in its place.
    ports: Vec<[[u8; 4]; 2]>,
    delay: Duration,
}

fn relay(client: TcpStream, target: &str, answers: Flow) -> io::Result<[TcpStream; 2]> {
    let server = TcpStream::connect(target)?;
    for (from, to, flow) in [(&client, &server, Flow::Plain), (&server, &client, answers)] {
        let (mut from, mut to) = (from.try_clone()?, to.try_clone()?);
        to.set_nodelay(true)?;
        thread::spawn(move || {
            let _ = match flow {
                Flow::Plain => {
                    io::copy(&mut BufReader::with_capacity(256 << 10, from), &mut to).map(drop)
                }
                Flow::Limited(allowance) => copy_limited(&mut from, &mut to, &allowance),
                Flow::Kafka(answers) => answers.copy(&mut from, &mut to),
            };
            let _ = to.shutdown(Shutdown::Both);
        });
    }
    Ok([client, server])
}

fn copy_limited(
    from: &mut TcpStream,
    to: &mut TcpStream,
    allowance: &AtomicUsize,
) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    loop {
        let size = from.read(&mut buffer)?;
        let spend = |left: usize| left.checked_sub(size);
        if size == 0 {
            return Ok(());
        } else if allowance
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, spend)
            .is_err()
        {
            return io::copy(from, &mut io::sink()).map(drop);
        }
        to.write_all(&buffer[..size])?;
    }
}

impl KafkaAnswers {
    fn copy(&self, from: &mut TcpStream, to: &mut TcpStream) -> io::Result<()> {
        let (held, due) = channel::<(Instant, Vec<u8>)>();
        thread::scope(move |scope| {
            scope.spawn(move || {
                due.into_iter().try_for_each(|(time, answer)| {
                    thread::sleep(time.saturating_duration_since(Instant::now()));
                    to.write_all(&answer)
                })
            });
            let mut from = BufReader::new(from);
            loop {
                let mut length = [0; 4];
                from.read_exact(&mut length)?;
                let mut answer = Vec::from(length);
                answer.resize(4 + u32::from_be_bytes(length) as usize, 0);
                from.read_exact(&mut answer[4..])?;
                let time = Instant::now() + self.delay;
                self.replace_ports(&mut answer);
                if held.send((time, answer)).is_err() {
                    return Ok(());
                }
            }
        })
    }

    /// In every version of Kafka's protocol, a broker's host is followed by its port as four bytes.
    fn replace_ports(&self, mut rest: &mut [u8]) {
        const HOST: &[u8] = b"127.0.0.1";
        while let Some(at) = rest.windows(HOST.len()).position(|bytes| bytes == HOST) {
            rest = &mut rest[at + HOST.len()..];
            if let Some([_, own]) = self.ports.iter().find(|[real, _]| rest.starts_with(real)) {
                rest[..own.len()].copy_from_slice(own);
            }
        }
    }
}
