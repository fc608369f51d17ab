//! Waiting for the threads of either pass.

use std::thread::ScopedJoinHandle;

/// The thread's result. A panic in it goes on in the caller.
pub fn joined<T>(thread: ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
