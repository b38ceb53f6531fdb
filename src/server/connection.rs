//! The life of one connection: its requests, perhaps a subscription, and its end.

use std::io::{BufRead, Read};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::inbox::{Inbox, Source, unreadable};
use super::link::{Link, await_bytes};
use super::requests::Runner;
use super::websocket::Frame;
use super::wire::{Access, reply};
use super::{Common, cannot_start, http};
use crate::error::{Error, Result};
use crate::runtime::clients::Client;
use crate::stream::contain_panic;
use crate::stream::subscription::Subscription;

/// How long the rest of a refused request is read and dropped. Closing sooner could destroy the
/// reply on its way.
const LINGER: Duration = Duration::from_secs(1);

/// What the running thread and the lookout of one client share.
pub struct Connection<'a> {
    pub common: &'a Common,
    pub client: Arc<Client>,
    pub link: Arc<Link>,
    /// Once there is one, the connection carries its rows and nothing else.
    pub subscription: OnceLock<Arc<Subscription>>,
}

pub fn serve(common: &Common, socket: Arc<TcpStream>, client: Arc<Client>) {
    client.make_current();
    let link = Arc::new(Link::new(socket));
    let connection = &Connection { common, client, link, subscription: OnceLock::new() };
    let mut bytes = Source::buffer(&connection.link);
    let is_http = await_bytes(&mut bytes).map(|has_come| {
        has_come && bytes.fill_buf().is_ok_and(|arrived| http::starts_request(arrived[0]))
    });
    match is_http {
        Err(cause) => connection.close(Err(unreadable(cause))),
        Ok(false) => connection.converse(Source::Plain(bytes)),
        Ok(true) => match http::answer(&mut bytes, &connection.link, &common.origins) {
            Ok(Some(handshake)) => {
                connection.link.handshake.get_or_init(|| handshake);
                connection.converse(Source::of_messages(bytes));
            }
            answered => connection.hang_up(answered.err()),
        },
    }
}

impl Connection<'_> {
    pub fn is_admitted(&self) -> bool {
        self.common.clients.admits(&self.client)
    }

    fn converse(&self, source: Source) {
        let inbox = Inbox::new(source);
        thread::scope(|scope| {
            let watch = || inbox.keep_watch(|has_left| self.notice(has_left));
            let lookout = match thread::Builder::new().spawn_scoped(scope, watch) {
                Ok(lookout) => lookout,
                Err(cause) => return self.close(Err(cannot_start(cause))),
            };
            let served = contain_panic(|| self.run(&inbox, lookout.thread()));
            inbox.close();
            lookout.thread().unpark();
            self.close(served);
        });
    }

    fn run(&self, inbox: &Inbox, lookout: &Thread) -> Result<()> {
        let mut runner = Runner::new(self);
        let access = || if self.is_admitted() { Access::Full } else { Access::Login };
        while let Some(request) = inbox.next(access)? {
            // Before, for the lookout's sake, and after, in case this request logs in.
            self.lift_deadline_if_admitted();
            lookout.unpark();
            let options = request.options;
            runner.answer(request)?;
            self.lift_deadline_if_admitted();
            if let Some(subscription) = self.subscription.get() {
                lookout.unpark();
                return runner.publish(subscription, options);
            }
        }
        Ok(())
    }

    fn lift_deadline_if_admitted(&self) {
        if self.is_admitted() {
            self.link.lift_deadline();
        }
    }

    /// On the lookout's thread, when the client has left or has sent more. A subscriber's
    /// connection takes no more requests.
    fn notice(&self, has_left: bool) {
        if has_left || self.subscription.get().is_some() {
            self.client.leave();
        }
        if self.end_subscription() {
            // Its thread may be waiting to write to a client that no longer reads.
            self.link.socket.shutdown(Shutdown::Both).ok();
        }
    }

    /// Tells whether there was one.
    fn end_subscription(&self) -> bool {
        let Some(subscription) = self.subscription.get() else { return false };
        subscription.end(&self.common.streams);
        true
    }

    /// Tells the client why, in the API protocol, and hangs up.
    fn close(&self, served: Result<()>) {
        const NORMAL: u16 = 1000;
        const PROTOCOL_ERROR: u16 = 1002;
        let was_subscriber = self.end_subscription();
        self.client.set_work(None);
        self.link.socket.set_write_timeout(Some(LINGER)).ok();
        // An interruption here means that the client has gone, which is no news.
        let error = served.err().filter(|error| !error.is_interruption());
        if let Some(error) = error.as_ref().filter(|_| !was_subscriber) {
            self.link.send(&reply::error(self.client.session, error)).ok();
        }
        if self.link.handshake.get().is_some() {
            let code = if error.is_some() { PROTOCOL_ERROR } else { NORMAL };
            self.link.send_frame(Frame::Close, &code.to_be_bytes()).ok();
        }
        self.hang_up(error);
    }

    fn hang_up(&self, error: Option<Error>) {
        let mut socket = &*self.link.socket;
        if let Some(error) = error.filter(|error| !error.is_interruption()) {
            let peer = self.client.peer;
            self.common.log.log(&format!("warning: closed the connection from {peer}: {error}"));
            if socket.shutdown(Shutdown::Write).and(socket.set_read_timeout(Some(LINGER))).is_ok() {
                let (started, mut dropped) = (Instant::now(), [0; 4096]);
                while started.elapsed() < LINGER
                    && socket.read(&mut dropped).is_ok_and(|count| count > 0)
                {}
            }
        }
        self.client.leave();
        self.common.clients.connected.lock().shift_remove(&self.client.session);
        socket.shutdown(Shutdown::Both).ok();
    }
}
