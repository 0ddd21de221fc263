//! A client's socket, which notes when a body has gone and can hold a response back until then.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use actix_rt::net::{ActixStream, Ready};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::upload::{Progress, Stage};

#[derive(Debug)]
pub(crate) struct Socket {
    stream: TcpStream,
    progress: Rc<Progress>,
    number: u64,
}

impl Socket {
    pub fn new(stream: TcpStream, progress: Rc<Progress>) -> Self {
        progress.sockets.update(|count| count + 1);
        Self { stream, number: progress.sockets.get(), progress }
    }

    fn is_uploading(&self) -> bool {
        matches!(self.progress.stage.get(), Stage::Sending | Stage::Flushing)
            && self.number == self.progress.sockets.get()
    }

    fn end_upload(&self, end: Stage, task: &Context<'_>) {
        if self.is_uploading() {
            self.progress.stage.set(end);
            // A read that was held back left no waker. The task that writes also reads.
            if self.progress.finishes_first.get() {
                task.waker().wake_by_ref();
            }
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.progress.finishes_first.get() && self.is_uploading() {
            return Poll::Pending;
        }
        Pin::new(&mut self.stream).poll_read(task, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(task, bytes));
        Poll::Ready(written.inspect_err(|_| self.end_upload(Stage::Broken, task)))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        parts: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(task, parts));
        Poll::Ready(written.inspect_err(|_| self.end_upload(Stage::Broken, task)))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// The layers above call this once they have written all that they hold.
    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(task))?;
        if self.progress.stage.get() == Stage::Flushing {
            self.end_upload(Stage::Sent, task);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}

impl ActixStream for Socket {
    fn poll_read_ready(&self, task: &mut Context<'_>) -> Poll<io::Result<Ready>> {
        ActixStream::poll_read_ready(&self.stream, task)
    }

    fn poll_write_ready(&self, task: &mut Context<'_>) -> Poll<io::Result<Ready>> {
        ActixStream::poll_write_ready(&self.stream, task)
    }
}
