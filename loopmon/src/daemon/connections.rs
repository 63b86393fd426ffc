//! The limits that keep a client from holding up the agent or, for long, another client.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

/// For a client to send its request, and again to take the answer. A trickle does not stretch it.
pub const CLIENT_TIME: Duration = Duration::from_secs(5);
/// After a failed `accept`, as when descriptors have run out.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const MOST_CLIENTS: usize = 32;

pub struct ClientLimit(Arc<Semaphore>);

impl Default for ClientLimit {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MOST_CLIENTS)))
    }
}

impl ClientLimit {
    /// At the limit, `serve` is dropped, and its connection with it.
    pub fn spawn(&self, serve: impl Future<Output = ()> + Send + 'static) {
        if let Ok(place) = self.0.clone().try_acquire_owned() {
            tokio::spawn(async move {
                serve.await;
                drop(place);
            });
        }
    }
}

pub async fn in_time<T, E: From<io::Error>>(exchange: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    tokio::time::timeout(CLIENT_TIME, exchange).await.map_err(io::Error::from)?
}
