//! Running a connection's requests in its session.

use std::sync::Arc;

use super::connection::Connection;
use super::console::ServerConsole;
use super::wire::{Argument, Command, Request, reply};
use crate::builtins;
use crate::column::Frame;
use crate::error::{Result, bail, unsupported};
use crate::eval::{Echo, Session};
use crate::function::{Builtin, Call, Class, Function, Host, Intrinsic, SessionControl};
use crate::runtime::clients::Work;
use crate::stream::subscription::Subscription;
use crate::value::{TableProvider, Value};

/// What clients call before they log in, or on side connections that never do.
const HANDSHAKE: [&str; 4] = ["login", "version", "isNodeInitialized", "isClientAuth"];
/// How much of a script `getConsoleJobs` shows.
const DESCRIPTION_BYTES: usize = 200;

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
        Runner { connection, session: connection.common.first.successor(console.clone()), console }
    }

    /// Fails only if the reply cannot be sent.
    pub fn answer(&mut self, Request { mut options, command }: Request) -> Result<()> {
        let Connection { common, client, link, .. } = self.connection;
        // Only the JavaScript client can read a chart.
        options.draws_charts = link.handshake.get().is_some();
        self.console.send_prints(options.takes_prints && options.wants_reply());
        let value = command.and_then(|command| {
            // Noted before the check, so that a server that is stopping either refuses this or
            // waits for it.
            client.set_work(Some(self.work(&command, !options.wants_reply())));
            common.check_running().and_then(|()| self.run(command))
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
        if options.clears_variables() {
            self.session
                .variables()
                .iter()
                .for_each(|(name, _)| _ = self.session.remove_variable(name));
        }
        sent
    }

    fn work(&self, command: &Command, is_detached: bool) -> Work {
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
            is_detached,
        }
    }

    fn run(&mut self, command: Command) -> Result<Value> {
        match command {
            Command::Connect(None) => Ok(Value::Nothing),
            Command::Connect(Some((user, password))) => self.handshake(
                "login",
                [user, password].map(|text| Argument::Value(text.into())).into(),
            ),
            Command::Call { callee, arguments } if HANDSHAKE.contains(&&*callee) => {
                self.handshake(&callee, arguments)
            }
            _ if !self.connection.is_admitted() => {
                bail!("this server has a password: log in first")
            }
            Command::Script(script) => {
                let value = self.session.submit("<script>", &script, Echo::Nothing)?;
                Ok(without_rows(
                    self.session.last_call.and_then(|builtin| builtin.intrinsic),
                    value,
                ))
            }
            Command::Call { callee, arguments } => {
                let mut arguments = arguments
                    .into_iter()
                    .map(|each| self.value(each))
                    .collect::<Result<Vec<_>>>()?;
                if callee == PUBLISH_TABLE.name() {
                    return self.subscribe(arguments).map_err(|error| error.context(callee));
                }
                let function = self.callee(&callee)?;
                self.session
                    .call(&function, &mut arguments)
                    .map(|value| without_rows(function.intrinsic(), value))
            }
            Command::Upload(variables) => {
                let bound =
                    variables.into_iter().map(|(name, argument)| Ok((name, self.value(argument)?)));
                let bound = bound.collect::<Result<_>>()?;
                self.session.set_variables(bound).map(|()| Value::Nothing)
            }
        }
    }

    /// Calls the built-in itself, and evaluates nothing that the client has sent.
    fn handshake(&mut self, name: &str, arguments: Vec<Argument>) -> Result<Value> {
        let plain =
            |argument| if let Argument::Value(value) = argument { Some(value) } else { None };
        let (Some(builtin), Some(mut arguments)) =
            (builtins::find(name), arguments.into_iter().map(plain).collect::<Option<Vec<_>>>())
        else {
            bail!("{name} takes no function or metacode")
        };
        let Connection { common, client, .. } = self.connection;
        let answer =
            self.session.call(&Function::Builtin(builtin), &mut arguments).inspect_err(|_| {
                if name == "login" {
                    common.log.log(&format!("warning: a failed login from {}", client.peer));
                }
            })?;
        // Clients expect true from a login.
        Ok(if answer.is_void() { true.into() } else { answer })
    }

    fn evaluate(&mut self, text: &str) -> Result<Value> {
        let code = self.session.parse(text, &[])?;
        self.session.evaluate(&code)
    }

    fn value(&mut self, argument: Argument) -> Result<Value> {
        match argument {
            Argument::Value(value) => Ok(value),
            Argument::Source(text) => match self.session.function(&text) {
                Some(found) => Ok(found.into()),
                None => self.evaluate(&text),
            },
        }
    }

    /// As in a script, a variable hides a function of its name only if it holds a function too.
    fn callee(&mut self, text: &str) -> Result<Function> {
        match (self.session.variable(text), self.session.function(text)) {
            (Some(Value::Function(function)), _) | (_, Some(function)) => Ok(function),
            _ => match self.evaluate(text)? {
                Value::Function(function) => Ok(function),
                other => {
                    bail!("{} cannot be called, because it is not a function", other.describe())
                }
            },
        }
    }

    fn subscribe(&mut self, mut args: Vec<Value>) -> Result<Value> {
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
        if call.int(1)? != 0 {
            unsupported!(
                "a subscriber's own port is not supported, because the server never dials out: \
                 leave the port 0"
            );
        }
        if call.flag("resetOffset")? {
            call.unsupported(7)?;
        }
        let started = builtins::subscribe_client(&mut call, 2, client.peer)?;
        Value::strings(subscription.get_or_init(|| started).table.schema().names())
    }

    /// Sends the schema and then rows, until the subscription ends.
    pub fn publish(self, subscription: &Subscription) -> Result<()> {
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
            .inspect_err(|error| _ = send(-1, format!("error: {error}").into()))
    }
}

/// `append!` and `upsert!` give their table. A writer is sent only its schema, or each write would
/// cost the whole table.
fn without_rows(function: Option<Intrinsic>, value: Value) -> Value {
    match value {
        Value::Table(table) if matches!(function, Some(Intrinsic::Append | Intrinsic::Upsert)) => {
            table.schema().into()
        }
        other => other,
    }
}
