//! A response body that passes on each piece as it comes, and keeps a bounded copy to be judged.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf as _, Bytes, BytesMut};
use hyper::body::{Body, Frame, SizeHint};

use super::payload::{LARGEST_READ, Payload, Syntax};
use super::queue::{Exchange, ExchangeSender};
use super::traffic::SharedTraffic;

pub struct CapturedBody {
    body: kube::client::Body,
    capture: Option<Capture>,
}

pub struct Capture {
    /// All but the response's bytes.
    exchange: Exchange,
    /// `None` once there has been too much.
    buffer: Option<BytesMut>,
    queue: ExchangeSender,
    traffic: SharedTraffic,
}

impl CapturedBody {
    pub fn new(body: kube::client::Body, capture: Option<Capture>) -> Self {
        let mut captured = Self { body, capture };
        captured.finish_if(captured.body.is_end_stream());
        captured
    }

    fn finish_if(&mut self, has_ended: bool) {
        if let Some(capture) = self.capture.take_if(|_| has_ended) {
            capture.finish();
        }
    }
}

impl Body for CapturedBody {
    type Data = Bytes;
    type Error = kube::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let (Some(capture), Some(Ok(frame))) = (&mut self.capture, &frame)
            && let Some(data) = frame.data_ref()
        {
            capture.add(data);
        }
        // The copy is queued before the client has the last byte, and so before its next request.
        let has_ended = frame.is_none() || self.body.is_end_stream();
        self.finish_if(has_ended);
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Capture {
    pub fn new(exchange: Exchange, queue: ExchangeSender, traffic: SharedTraffic) -> Self {
        Self { exchange, buffer: Some(BytesMut::new()), queue, traffic }
    }

    fn add(&mut self, data: &[u8]) {
        self.buffer.take_if(|buffer| buffer.len() + data.len() > LARGEST_READ);
        let Some(buffer) = &mut self.buffer else {
            return;
        };
        let mut searched = buffer.len();
        buffer.extend_from_slice(data);
        let Exchange { request, status, response: Payload { encoding, .. }, .. } = &self.exchange;
        while request.verb == "watch"
            && let Some(event) = next_event(buffer, encoding.syntax, searched)
        {
            searched = 0;
            self.queue.send(Exchange {
                request: Arc::clone(request),
                microsecond: self.queue.now().as_microsecond(),
                sent: None,
                status: *status,
                response: Payload { encoding: *encoding, bytes: Some(event) },
            });
        }
    }

    fn finish(self) {
        let Self { mut exchange, buffer, queue, traffic } = self;
        exchange.response.bytes = buffer.map(BytesMut::freeze);
        if exchange.request.is_write() {
            let is_queued = queue.send(exchange);
            let mut traffic = traffic.lock();
            traffic.answered_writes += 1;
            traffic.dropped_writes += u64::from(!is_queued);
        } else if exchange.request.verb != "watch" {
            queue.send(Exchange { microsecond: queue.now().as_microsecond(), ..exchange });
        }
    }
}

/// Takes the first event off a watch's stream. A protobuf event follows its length, and a JSON event is a
/// line, of which the first `searched` bytes are known not to be the end.
fn next_event(buffer: &mut BytesMut, syntax: Syntax, searched: usize) -> Option<Bytes> {
    let length = if syntax == Syntax::Protobuf {
        let (prefix, rest) = buffer.split_first_chunk()?;
        let length = usize::try_from(u32::from_be_bytes(*prefix)).ok().filter(|&it| it <= rest.len())?;
        buffer.advance(size_of::<u32>());
        length
    } else {
        searched + memchr::memchr(b'\n', buffer.get(searched..)?)? + 1
    };
    Some(buffer.split_to(length).freeze())
}
