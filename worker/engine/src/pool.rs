use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Once,
};

use tokio::sync::oneshot;
use weir_crds::Failure;

/// Starts `work` at once on the CPU pool, which has a thread for each core and never waits for the network.
pub fn on_pool<T, W>(work: W) -> impl Future<Output = Result<T, Failure>> + Send + use<T, W>
where
    T: Send + 'static,
    W: FnOnce() -> Result<T, Failure> + Send + 'static,
{
    // SQL expressions are worked out by recursion.
    static POOL: Once = Once::new();
    POOL.call_once(|| drop(rayon::ThreadPoolBuilder::new().stack_size(16 << 20).build_global()));
    let (done, result) = oneshot::channel();
    rayon::spawn(move || {
        // A bug in one unit must not end the others.
        if let (false, work) = (done.is_closed(), AssertUnwindSafe(work))
            && let Ok(outcome) = catch_unwind(work)
        {
            let _ = done.send(outcome);
        }
    });
    async { result.await.unwrap_or_else(|_| Err(panicked())) }
}

/// For work that may wait, or that everything else waits for and so must not queue.
pub async fn on_own_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> Failure {
    Failure::fault("an internal error; the worker's log has the details")
}
