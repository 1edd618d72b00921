//! Joins the server's `CopyData` messages before the driver sees them.
//!
//! The server sends one for each row, and the driver's work for a message is as much as all of ours for a row.

use std::io;
use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const BUFFER_BYTES: usize = 64 * 1024;
const COPY_DATA: u8 = b'd';
/// A message starts with its tag and its length, which counts itself.
const HEADER_BYTES: usize = 5;
const LENGTH_BYTES: u32 = 4;

pub struct Bundling<S> {
    pub stream: S,
    buffer: Box<[u8]>,
    /// What the driver gets next, and after it the start of a header.
    ready: Range<usize>,
    held: Range<usize>,
    /// The bytes that the last message still lacks.
    missing: usize,
}

impl<S> Bundling<S> {
    /// The first message comes after `preamble` bytes. If they are asked for alone, no more is read.
    pub fn new(stream: S, preamble: usize) -> Self {
        Self { stream, buffer: vec![0; BUFFER_BYTES].into(), ready: 0..0, held: 0..0, missing: preamble }
    }

    /// Drops the header of each `CopyData` that follows another in the buffer, and adds its length to the first.
    fn bundle(&mut self, filled: usize) {
        let bytes = &mut self.buffer[..filled];
        let (mut read, mut written, mut bundle) = (0, 0, None::<(usize, u32)>);
        loop {
            let body = self.missing.min(filled - read);
            bytes.copy_within(read..read + body, written);
            (read, written, self.missing) = (read + body, written + body, self.missing - body);
            let Some(&[tag, ref length @ ..]) = bytes[read..].first_chunk::<HEADER_BYTES>() else { break };
            let length = u32::from_be_bytes(*length);
            let body = length.saturating_sub(LENGTH_BYTES);
            if let Some((start, total)) = bundle.as_mut().filter(|_| tag == COPY_DATA) {
                *total = total.saturating_add(body);
                bytes[*start + 1..*start + HEADER_BYTES].copy_from_slice(&total.to_be_bytes());
            } else {
                bundle = (tag == COPY_DATA).then_some((written, length));
                bytes.copy_within(read..read + HEADER_BYTES, written);
                written += HEADER_BYTES;
            }
            (read, self.missing) = (read + HEADER_BYTES, body as usize);
        }
        (self.ready, self.held) = (0..written, read..filled);
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Bundling<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.ready.is_empty() {
            if out.remaining() <= this.missing {
                let before = out.remaining();
                ready!(Pin::new(&mut this.stream).poll_read(context, out))?;
                this.missing -= before - out.remaining();
                return Poll::Ready(Ok(()));
            }
            this.buffer.copy_within(this.held.clone(), 0);
            this.held = 0..this.held.len();
            let mut room = ReadBuf::new(&mut this.buffer[this.held.end..]);
            ready!(Pin::new(&mut this.stream).poll_read(context, &mut room))?;
            match room.filled().len() {
                0 => return Poll::Ready(Ok(())),
                new => this.bundle(this.held.end + new),
            }
        }
        let count = this.ready.len().min(out.remaining());
        out.put_slice(&this.buffer[this.ready.start..][..count]);
        this.ready.start += count;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Bundling<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    type Message = (u8, Vec<u8>);

    fn encode(messages: &[Message]) -> Vec<u8> {
        let encode = |(tag, body): &Message| [&[*tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat();
        messages.iter().flat_map(encode).collect()
    }

    fn decode(mut bytes: &[u8]) -> Vec<Message> {
        let mut messages = Vec::new();
        while let [tag, a, b, c, d, rest @ ..] = bytes {
            let body;
            (body, bytes) = rest.split_at(u32::from_be_bytes([*a, *b, *c, *d]) as usize - 4);
            messages.push((*tag, body.to_vec()));
        }
        assert!(bytes.is_empty());
        messages
    }

    fn fully_joined(messages: &[Message]) -> Vec<Message> {
        let runs = messages.chunk_by(|a, b| (a.0, b.0) == (COPY_DATA, COPY_DATA));
        runs.map(|run| (run[0].0, run.iter().flat_map(|(_, body)| body).copied().collect())).collect()
    }

    /// The bytes arrive in pieces of one size, and are asked for in those of another.
    async fn pass(messages: &[Message], arriving: usize, asked: usize) -> Vec<Message> {
        let ((mut server, socket), sent) = (duplex(arriving), encode(messages));
        tokio::spawn(async move { server.write_all(&sent).await });
        let (mut stream, mut piece, mut all) = (Bundling::new(socket, 0), vec![0; asked], Vec::new());
        while let count @ 1.. = stream.read(&mut piece).await.unwrap() {
            all.extend(&piece[..count]);
        }
        decode(&all)
    }

    #[tokio::test]
    async fn rows_that_arrive_together_become_one_message_and_all_else_stays() {
        let sent = [(b'H', "h"), (b'd', "a"), (b'd', "bc"), (b'N', "n"), (b'd', "d"), (b'd', "e"), (b'c', "")];
        let expected = [(b'H', "h"), (b'd', "abc"), (b'N', "n"), (b'd', "de"), (b'c', "")];
        let owned = |(tag, body): (u8, &str)| (tag, body.as_bytes().to_vec());
        assert_eq!(pass(&sent.map(owned), 100, 100).await, expected.map(owned));
    }

    #[tokio::test]
    async fn no_byte_is_lost_and_no_row_is_cut_wherever_the_stream_breaks() {
        let mut random = ChaCha8Rng::seed_from_u64(19);
        for (arriving, asked) in [(1, 100), (3, 1), (7, 4), (64, 9), (1000, 8192), (100_000, 8192), (100_000, 200_000)]
        {
            let mut message = |number| {
                let length = if number % 100 == 50 && arriving >= 1000 { 150_000 } else { random.random_range(0..30) };
                let tag = if random.random_bool(0.8) { COPY_DATA } else { b'D' };
                (tag, (0..length).map(|_| b"d\0\x05"[random.random_range(0..3)]).collect())
            };
            let sent: Vec<Message> = (0..300).map(&mut message).collect();
            let received = pass(&sent, arriving, asked).await;
            assert!(fully_joined(&received) == fully_joined(&sent), "{arriving} and {asked}");
            let ends = |messages: &[Message]| -> Vec<usize> {
                messages.iter().scan(0, |end, (_, body)| Some(*end + body.len()).inspect(|new| *end = *new)).collect()
            };
            let sent_ends = ends(&sent);
            assert!(ends(&received).iter().all(|end| sent_ends.contains(end)), "{arriving} and {asked}");
        }
    }

    #[tokio::test]
    async fn what_follows_the_answer_about_tls_stays_in_the_socket() {
        let mut stream = Bundling::new(&b"Splain"[..], 1);
        assert_eq!(stream.read_u8().await.unwrap(), b'S');
        assert_eq!(stream.stream, b"plain");
    }
}
