//! DRDA, as far as IBM's CLI and JDBC drivers speak it. Each connection has a thread.

mod code;
mod connection;
mod decimal;
mod describe;
mod frame;
mod login;
mod parameters;
mod rows;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use connection::Connection;
use openssl::ssl::SslAcceptor;

use crate::engine::{Database, STACK_BYTES, Session};

pub fn serve(listener: &TcpListener, database: &Arc<Database>, tls: Option<&SslAcceptor>) {
    for (id, socket) in (1..).zip(listener.incoming()) {
        if database.faults.refuses_connections() {
            continue;
        }
        let (database, tls) = (database.clone(), tls.cloned());
        let started = socket.and_then(|socket| {
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn(move || {
                    // A client that disconnects is not worth logging.
                    if let Err(cause) = converse(&database, id, socket, tls)
                        && cause.kind() == io::ErrorKind::InvalidData
                    {
                        eprintln!("db2-sim: connection {id} closed: {cause}");
                    }
                    database.faults.disconnected(id);
                })
        });
        if let Err(cause) = started {
            eprintln!("db2-sim: cannot accept a connection: {cause}");
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }
}

fn converse(
    database: &Arc<Database>,
    id: u64,
    mut socket: TcpStream,
    tls: Option<SslAcceptor>,
) -> io::Result<()> {
    let session = Session::new(database, id);
    socket.set_nodelay(true)?;
    database
        .faults
        .connected(id, socket.try_clone()?, session.interrupt.clone());
    match tls {
        Some(tls) => {
            let mut stream = tls
                .accept(socket)
                .map_err(|cause| frame::malformed(&format!("no TLS handshake: {cause}")))?;
            Connection::new(session).serve(&mut stream)
        }
        None => Connection::new(session).serve(&mut socket),
    }
}
