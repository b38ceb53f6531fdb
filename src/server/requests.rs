//! Running a connection's requests in its session.

use std::sync::Arc;
use std::time::Duration;

use super::connection::Connection;
use super::console::ServerConsole;
use super::wire::{Argument, Command, Options, Request, reply};
use super::{login, wait_for};
use crate::builtins;
use crate::column::Frame;
use crate::error::{Result, bail, unsupported};
use crate::eval::Session;
use crate::function::{Builtin, Call, Class, Host};
use crate::runtime::clients::{Subscriber, Work};
use crate::stream::subscription::Subscription;
use crate::value::{TableProvider, Value};

/// How much of a script `getConsoleJobs` shows.
const DESCRIPTION_BYTES: usize = 200;
/// The pause before a subscription's first message. The Java client starts to read before it has
/// noted the subscription, and loses or repeats rows if a message comes in between.
const SETTLING: Duration = Duration::from_millis(50);
/// How long a subscriber's connection stays open after `stopPublishTable`, unless the connection
/// that called it closes sooner. The Java client subscribes again if it sees the end before it has
/// dealt with that call's reply.
const PARTING: Duration = Duration::from_millis(500);

/// It is no part of the library, because it takes over the connection that calls it.
static PUBLISH_TABLE: Builtin = Builtin::new(
    "publishTable(subscriberHost, subscriberPort, tableName, [actionName], [offset=-1], [filter], \
     [allowExists], [resetOffset])",
    "",
    Class::Effect,
    |_| bail!("only a client can call this"),
);

/// A connection's session, which turns its requests into replies.
pub struct Runner<'a> {
    connection: &'a Connection<'a>,
    console: Arc<ServerConsole>,
    session: Session,
}

impl<'a> Runner<'a> {
    pub fn new(connection: &'a Connection) -> Runner<'a> {
        let link = Some(Arc::downgrade(&connection.link));
        let console = Arc::new(ServerConsole::new(connection.common.log.clone(), link));
        let mut session = connection.common.first.successor(console.clone());
        session.owner = Some(connection.client.clone());
        Runner { connection, session, console }
    }

    /// Fails only if the reply cannot be sent.
    pub fn answer(&mut self, Request { options, command }: Request) -> Result<()> {
        let Connection { common, client, link, .. } = self.connection;
        self.console.send_prints(options.takes_prints && options.wants_reply());
        let kept = options.clears_variables().then(|| self.session.variable_names());
        let value = command.and_then(|mut command| {
            if let Command::Script(script) = &command
                && !self.connection.is_admitted()
            {
                command = login::as_call(script).unwrap_or(command);
            }
            // Noted before the check, so that a server that is stopping either refuses this or
            // waits for it.
            client.set_work(Some(self.work(&command, options)));
            common.check_running().and_then(|()| self.run(command, options))
        });
        self.console.send_prints(false);
        let mut sent = Ok(());
        if options.wants_reply() {
            let result = value.and_then(|value| reply::result(client.session, &value, options));
            sent = link.send(&result.unwrap_or_else(|error| reply::error(client.session, &error)));
        } else if let Err(error) = value {
            common.log.report(
                &error.context(format!("in a request from {} that wants no reply", client.peer)),
            );
        }
        client.set_work(None);
        if let Some(kept) = kept {
            self.session.keep_only(&kept);
        }
        sent
    }

    fn work(&self, command: &Command, options: Options) -> Work {
        let (kind, text) = match command {
            Command::Script(script) => ("script", &script[..]),
            Command::Call { callee, .. } => ("function", callee.as_bytes()),
            Command::Connect(_) => ("connect", &[][..]),
            Command::Upload(_) => ("variable", &[][..]),
        };
        let description =
            String::from_utf8_lossy(&text[..text.len().min(DESCRIPTION_BYTES)]).replace('\0', " ");
        Work {
            id: rand::random(),
            kind,
            description,
            received: self.session.runtime().clock.local_nanos(),
            is_detached: !options.wants_reply(),
            priority: options.priority,
            parallelism: options.parallelism,
        }
    }

    fn run(&mut self, command: Command, options: Options) -> Result<Value> {
        match command {
            Command::Connect(None) => Ok(Value::Nothing),
            // The Rust client cannot read an object in this reply.
            Command::Connect(Some(arguments)) => {
                login::call(self.connection, &mut self.session, login::LOGIN, arguments)
                    .map(|_| Value::Nothing)
            }
            Command::Call { callee, arguments } if login::is_handshake(&callee) => {
                login::call(self.connection, &mut self.session, &callee, arguments)
            }
            _ if !self.connection.is_admitted() => {
                bail!("this server has a password: log in first")
            }
            Command::Script(script) => self.session.answer_script(&script),
            Command::Call { callee, arguments } => {
                let mut arguments = arguments
                    .into_iter()
                    .map(|each| self.value(each))
                    .collect::<Result<Vec<_>>>()?;
                if callee == PUBLISH_TABLE.name() {
                    return self
                        .subscribe(arguments, options)
                        .map_err(|error| error.context(callee));
                }
                self.session.answer_call(&callee, &mut arguments)
            }
            Command::Upload(variables) => {
                let bound =
                    variables.into_iter().map(|(name, argument)| Ok((name, self.value(argument)?)));
                let bound = bound.collect::<Result<_>>()?;
                self.session.set_variables(bound).map(|()| Value::Nothing)
            }
        }
    }

    fn value(&mut self, argument: Argument) -> Result<Value> {
        match argument {
            Argument::Value(value) => Ok(value),
            Argument::Source(text) => match self.session.function(&text) {
                Some(found) => Ok(found.into()),
                None => self.session.evaluate_text(&text),
            },
        }
    }

    fn subscribe(&mut self, mut args: Vec<Value>, options: Options) -> Result<Value> {
        const FILTER: usize = 5;
        let Connection { client, link, subscription, .. } = self.connection;
        if let Some(condition) =
            link.handshake.get().and_then(|handshake| handshake.filter.as_ref())
        {
            args.resize(args.len().max(FILTER + 1), Value::Nothing);
            if !args[FILTER].is_void() {
                unsupported!(
                    "a filter of values together with a filter expression is not supported"
                );
            }
            args[FILTER] =
                format!("def (message) {{ return select * from message where {condition}\n}}")
                    .into();
        }
        let mut call = Call {
            host: &mut self.session,
            builtin: &PUBLISH_TABLE,
            args: &mut args,
            written: &[],
        };
        let (host, port) = (call.string(0)?, call.int(1)?);
        if port != 0 && !options.takes_rows() {
            unsupported!(
                "a subscriber's own port is not supported, because the server never dials out: \
                 leave the port 0"
            );
        }
        if call.flag("resetOffset")? {
            call.unsupported(7)?;
        }
        let started =
            builtins::subscribe_client(&mut call, 2, Subscriber::new(client, host, port))?;
        Value::strings(subscription.get_or_init(|| started).table.schema().names())
    }

    /// Sends the schema and then rows, until the subscription ends.
    pub fn publish(self, subscription: &Subscription, options: Options) -> Result<()> {
        if !options.is_from_python_or_cpp() && self.connection.link.handshake.get().is_none() {
            std::thread::sleep(SETTLING);
        }
        let (topic, clock) = (subscription.topic(), &self.session.runtime().clock);
        let send = |last: i64, value: Value| {
            self.connection.link.send(&reply::published(&topic, clock.utc_nanos(), last, &value)?)
        };
        let send_rows = |rows: Frame, last: u64| {
            send(
                last as i64,
                Value::tuple(rows.into_columns().into_iter().map(Value::from).collect()),
            )
        };
        send(-1, subscription.table.schema().into())?;
        // The JavaScript client shows a string as an error, from its first colon on.
        subscription
            .forward(send_rows)
            .inspect_err(|error| _ = send(-1, format!("error: {error}").into()))?;
        if let Some(stopper) = subscription.subscriber().and_then(Subscriber::stopped_by) {
            wait_for(PARTING, || stopper.has_left() || self.connection.client.has_left());
        }
        Ok(())
    }
}
