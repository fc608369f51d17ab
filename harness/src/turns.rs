//! Lets only a few tests load the shared plane at a time, while any number wait.
//!
//! With dozens writing at once on two cores, a write takes seconds, and no loop is hot enough to open a breaker.

use std::cell::RefCell;

use tokio::sync::{Semaphore, SemaphorePermit};

static TURNS: Semaphore = Semaphore::const_new(8);

thread_local! {
    /// Each test has a thread of its own, so its turn ends with it.
    static TURN: RefCell<Option<SemaphorePermit<'static>>> = const { RefCell::new(None) };
}

/// Waits for a turn, unless this test has one.
pub(super) async fn take_turn() {
    if TURN.with_borrow(Option::is_none) {
        TURN.set(Some(TURNS.acquire().await.unwrap()));
    }
}

/// Gives up this test's turn. Call it when what remains is mostly waiting.
pub fn step_aside() {
    TURN.take();
}
