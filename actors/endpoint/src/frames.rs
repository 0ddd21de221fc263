//! WebSocket messages to and from bytes, for both ends.

use actix_http::ws::{CloseCode, CloseReason, OpCode, Parser, ProtocolError};
use bytes::{Bytes, BytesMut};

/// Records share a message up to about this size, and bytes go to the socket in pieces of it.
pub(crate) const CHUNK: usize = 64 << 10;
/// With this much waiting to be written, nothing more is taken on.
const BACKLOG: usize = 256 << 10;
/// The least that a frame may hold, whatever the limit on messages.
const CONTROL_FRAME: usize = 125;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Server,
    Client,
}

pub(crate) enum Incoming {
    Message(Bytes),
    Ping(Bytes),
    Pong,
    Close(Option<CloseCode>),
}

pub(crate) struct Unframer {
    pub bytes: BytesMut,
    fragments: Option<BytesMut>,
    /// Whether the message that is being read is text.
    is_text: bool,
    side: Side,
    largest: usize,
}

impl Unframer {
    pub fn new(side: Side, largest: usize, bytes: BytesMut) -> Self {
        Self { bytes, fragments: None, is_text: false, side, largest }
    }

    pub fn buffered(&self) -> usize {
        self.bytes.len() + self.fragments.as_ref().map_or(0, BytesMut::len)
    }

    /// The next whole message, if it has come. After an error the connection cannot go on.
    pub fn next(&mut self) -> Result<Option<Incoming>, CloseReason> {
        let largest = self.largest;
        let too_large = || (CloseCode::Size, format!("a message may be {largest} bytes")).into();
        let broken = || (CloseCode::Protocol, "the frames are not valid").into();
        loop {
            let limit = largest.max(CONTROL_FRAME);
            let frame = Parser::parse(&mut self.bytes, self.side == Side::Server, limit);
            let (last, kind, payload) = match frame {
                Ok(Some((last, kind, payload))) => (last, kind, payload.unwrap_or_default()),
                Ok(None) => return Ok(None),
                Err(ProtocolError::Overflow) => return Err(too_large()),
                Err(_) => return Err(broken()),
            };
            // An idle connection should not keep the room that one large message needed.
            if payload.len() > BACKLOG && self.bytes.len() < CHUNK {
                self.bytes = BytesMut::from(&self.bytes[..]);
            }
            let message = match (kind, last, &mut self.fragments) {
                (OpCode::Ping, true, _) => return Ok(Some(Incoming::Ping(payload.freeze()))),
                (OpCode::Pong, true, _) => return Ok(Some(Incoming::Pong)),
                (OpCode::Close, true, _) => {
                    let reason = Parser::try_parse_close_payload(&payload).map_err(|_| broken())?;
                    return Ok(Some(Incoming::Close(reason.map(|reason| reason.code))));
                }
                (OpCode::Text | OpCode::Binary, _, free @ None) => {
                    self.is_text = kind == OpCode::Text;
                    free.insert(payload)
                }
                (OpCode::Continue, _, Some(start)) => {
                    start.extend_from_slice(&payload);
                    start
                }
                _ => return Err(broken()),
            };
            if message.len() > largest {
                return Err(too_large());
            }
            if last && self.is_text && str::from_utf8(message).is_err() {
                return Err((CloseCode::Invalid, "a text message must be UTF-8").into());
            }
            if last {
                return Ok(self.fragments.take().map(|whole| Incoming::Message(whole.freeze())));
            }
        }
    }
}

pub(crate) struct Framer {
    /// The message being written.
    message: Vec<u8>,
    framed: BytesMut,
    side: Side,
    /// The largest message that the other end takes.
    largest: usize,
}

impl Framer {
    pub fn new(side: Side, largest: usize) -> Self {
        Self { message: Vec::new(), framed: BytesMut::new(), side, largest }
    }

    pub fn buffered(&self) -> usize {
        self.message.len() + self.framed.len()
    }

    pub fn is_backed_up(&self) -> bool {
        self.buffered() >= BACKLOG
    }

    /// Sends what `write` writes as one text message, unless that is nothing.
    pub fn text<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let outcome = write(&mut self.message);
        self.seal(self.message.len(), OpCode::Text);
        outcome
    }

    /// Adds the record that `write` writes to the binary message in the making. If `write` fails,
    /// or the record is too large for the other end, nothing is added.
    #[inline]
    pub fn record<T, E>(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<T, E>,
        too_large: impl FnOnce(usize, usize) -> E,
    ) -> Result<T, E> {
        let start = self.message.len();
        let outcome =
            write(&mut self.message).and_then(|outcome| match self.message.len() - start {
                size if size > self.largest => Err(too_large(size, self.largest)),
                _ => Ok(outcome),
            });
        if outcome.is_err() {
            self.message.truncate(start);
        } else if self.message.len() > CHUNK.min(self.largest) {
            self.seal(start, OpCode::Binary);
        }
        outcome
    }

    /// Adds a record that is known to be small.
    pub fn short_record(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.message.len();
        write(&mut self.message);
        if self.message.len() > CHUNK.min(self.largest) {
            self.seal(start, OpCode::Binary);
        }
    }

    pub fn control(&mut self, kind: OpCode, payload: &[u8]) {
        Parser::write_message(&mut self.framed, payload, kind, true, self.side == Side::Client);
    }

    pub fn close(&mut self, reason: Option<CloseReason>) {
        self.seal(self.message.len(), OpCode::Binary);
        Parser::write_close(&mut self.framed, reason, self.side == Side::Client);
    }

    /// The next bytes for the socket. Records that came while it was busy share a message.
    pub fn take(&mut self) -> Bytes {
        if self.framed.len() < CHUNK {
            self.seal(self.message.len(), OpCode::Binary);
        }
        if self.framed.len() <= CHUNK {
            return std::mem::take(&mut self.framed).freeze();
        }
        self.framed.split_to(self.framed.len().min(BACKLOG)).freeze()
    }

    /// Frames the first `length` bytes of the message.
    fn seal(&mut self, length: usize, kind: OpCode) {
        if length > 0 {
            let (payload, masks) = (&self.message[..length], self.side == Side::Client);
            Parser::write_message(&mut self.framed, payload, kind, true, masks);
            self.message.drain(..length);
            self.message.shrink_to(2 * CHUNK);
        }
    }
}
