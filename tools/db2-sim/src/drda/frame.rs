//! DSS frames and the DDM objects in them.

use std::io::{self, Read};

use super::code;

const MAX_SEGMENT: usize = 0x7FFF;
const CONTINUED: u16 = 0x8000;
const CHAINED: u8 = 0x40;
const SAME_CORRELATOR: u8 = 0x10;
const REPLY: u8 = 2;
const OBJECT: u8 = 3;

pub fn malformed(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

/// Code points and bodies.
pub type Objects = Vec<(u16, Vec<u8>)>;

pub fn find(objects: &Objects, wanted: u16) -> Option<&[u8]> {
    objects
        .iter()
        .find(|(code, _)| *code == wanted)
        .map(|(_, body)| &body[..])
}

pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub struct Command {
    pub code: u16,
    pub correlator: u16,
    pub parameters: Objects,
    pub objects: Objects,
}

impl Command {
    /// Empty if the parameter is absent.
    pub fn parameter(&self, code: u16) -> &[u8] {
        find(&self.parameters, code).unwrap_or_default()
    }
}

/// Splits `count` bytes off the front.
pub fn take<'a>(data: &mut &'a [u8], count: usize) -> io::Result<&'a [u8]> {
    data.split_off(..count)
        .ok_or_else(|| malformed("a DRDA object is shorter than it says"))
}

pub fn split(mut data: &[u8]) -> io::Result<Objects> {
    let mut objects = Vec::new();
    while !data.is_empty() {
        let (size, code) = (
            big_endian(take(&mut data, 2)?) as usize,
            big_endian(take(&mut data, 2)?) as u16,
        );
        let rest = (size & MAX_SEGMENT)
            .checked_sub(4)
            .ok_or_else(|| malformed("a DRDA object has no room for its header"))?;
        let length = match (size > MAX_SEGMENT, rest) {
            (false, length) => length,
            // A streamed object fills its frame.
            (true, 0) => data.len(),
            (true, length_bytes) => big_endian(take(&mut data, length_bytes)?) as usize,
        };
        objects.push((code, take(&mut data, length)?.to_vec()));
    }
    Ok(objects)
}

pub fn read_chain(stream: &mut impl Read) -> io::Result<Vec<Command>> {
    let mut commands: Vec<Command> = Vec::new();
    loop {
        let mut header = [0; 6];
        stream.read_exact(&mut header)?;
        let [high, low, 0xD0, flags, correlator @ ..] = header else {
            return Err(malformed(
                "the client does not speak DRDA here; if it uses TLS, start with --tls-cert",
            ));
        };
        for (code, body) in split(&read_segments(stream, u16::from_be_bytes([high, low]))?)? {
            if flags & 0x0F != OBJECT {
                commands.push(Command {
                    code,
                    correlator: u16::from_be_bytes(correlator),
                    parameters: split(&body)?,
                    objects: Vec::new(),
                });
            } else if let Some(command) = commands.last_mut() {
                command.objects.push((code, body));
            }
        }
        if flags & CHAINED == 0 {
            return Ok(commands);
        }
    }
}

fn read_segments(stream: &mut impl Read, mut size: u16) -> io::Result<Vec<u8>> {
    let (mut data, mut header) = (Vec::new(), 6);
    loop {
        let length = usize::from(size & !CONTINUED)
            .checked_sub(header)
            .ok_or_else(|| malformed("a DRDA frame is too short"))?;
        let start = data.len();
        data.resize(start + length, 0);
        stream.read_exact(&mut data[start..])?;
        if size & CONTINUED == 0 {
            return Ok(data);
        }
        let mut next = [0; 2];
        stream.read_exact(&mut next)?;
        (size, header) = (u16::from_be_bytes(next), 2);
    }
}

fn header(code: u16, length: usize) -> Vec<u8> {
    if length + 4 <= MAX_SEGMENT {
        [(length as u16 + 4).to_be_bytes(), code.to_be_bytes()].concat()
    } else {
        [
            &[0x80, 0x08],
            &code.to_be_bytes()[..],
            &(length as u32).to_be_bytes(),
        ]
        .concat()
    }
}

pub fn ddm(code: u16, body: &[u8]) -> Vec<u8> {
    [&header(code, body.len()), body].concat()
}

#[derive(Clone, Copy)]
pub enum Severity {
    Info = 0,
    Warning = 4,
    Error = 8,
}

/// The chain that answers a chain of commands.
#[derive(Default)]
pub struct Reply {
    pub bytes: Vec<u8>,
    /// That of the command being answered.
    pub correlator: u16,
    /// Where the last frame's flags are, and its correlator.
    previous: Option<(usize, u16)>,
}

impl Reply {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(4 << 20);
        self.previous = None;
    }

    pub fn message(&mut self, code: u16, severity: Severity, parameters: &[Vec<u8>]) {
        self.frame(
            REPLY,
            code,
            &[ddm(code::SVRCOD, &[0, severity as u8]), parameters.concat()].concat(),
        );
    }

    pub fn object(&mut self, code: u16, body: &[u8]) {
        self.frame(OBJECT, code, body);
    }

    fn frame(&mut self, kind: u8, code: u16, mut body: &[u8]) {
        if let Some((flags, correlator)) = self.previous {
            self.bytes[flags] |= if correlator == self.correlator {
                CHAINED | SAME_CORRELATOR
            } else {
                CHAINED
            };
        }
        self.previous = Some((self.bytes.len() + 3, self.correlator));
        let mut head = [
            &[0xD0, kind],
            &self.correlator.to_be_bytes()[..],
            &header(code, body.len()),
        ]
        .concat();
        loop {
            let (piece, rest) = body.split_at(body.len().min(MAX_SEGMENT - 2 - head.len()));
            let size = (2 + head.len() + piece.len()) as u16;
            self.bytes.extend_from_slice(
                &if rest.is_empty() {
                    size
                } else {
                    size | CONTINUED
                }
                .to_be_bytes(),
            );
            self.bytes.append(&mut head);
            self.bytes.extend_from_slice(piece);
            if rest.is_empty() {
                return;
            }
            body = rest;
        }
    }
}
