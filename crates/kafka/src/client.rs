//! A librdkafka client, which is handed tokens for as long as it lives if its login needs them.

use std::ops::Deref;
use std::sync::Arc;

use db2stream_config::CloudLogin;
use db2stream_model::Result;
use rdkafka::ClientContext;
use rdkafka::admin::AdminClient;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::producer::{BaseProducer, Producer};

use crate::login::{Subscription, Token};
use crate::native;
use crate::observer::Observer;

pub(crate) struct Client<T> {
    /// Dropped first, so that the client is closed by its owner and not by the token's thread.
    _tokens: Option<Subscription>,
    inner: Arc<T>,
}

/// A producer, a consumer or an admin client.
pub(crate) trait Kind: Send + Sync + 'static {
    type Context: ClientContext + AsRef<Observer>;

    fn base(&self) -> &rdkafka::client::Client<Self::Context>;
}

impl<T: Kind> Client<T> {
    pub fn new(inner: T, login: Option<CloudLogin>, servers: &str) -> Result<Self> {
        let inner = Arc::new(inner);
        let subscribe = |login| {
            let client = Arc::clone(&inner);
            let deliver = move |token: &Token| {
                native::set_token(client.base(), token.value.expose(), token.expires);
            };
            let subscription = Subscription::new(login, servers, Box::new(deliver))?;
            let context: &T::Context = inner.base().context();
            context.as_ref().watch(Some(subscription.source()));
            Result::Ok(subscription)
        };
        Ok(Self {
            _tokens: login.map(subscribe).transpose()?,
            inner,
        })
    }
}

impl<T> Client<T> {
    pub fn shared(&self) -> Arc<T> {
        Arc::clone(&self.inner)
    }
}

impl<T> Deref for Client<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.inner
    }
}

impl Kind for BaseProducer<Observer> {
    type Context = Observer;

    fn base(&self) -> &rdkafka::client::Client<Observer> {
        self.client()
    }
}

impl<C: ConsumerContext + AsRef<Observer> + 'static> Kind for BaseConsumer<C> {
    type Context = C;

    fn base(&self) -> &rdkafka::client::Client<C> {
        self.client()
    }
}

impl Kind for AdminClient<Observer> {
    type Context = Observer;

    fn base(&self) -> &rdkafka::client::Client<Observer> {
        self.inner()
    }
}
