//! Keeps the heap's size from growing with the number of cores.

/// glibc gives each thread a heap of its own. A load wanders between threads, and would leave its peak in each.
/// It must be told before a second thread starts.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub fn share_between_threads() {
    // SAFETY: the call takes two integers and sets a limit under the allocator's lock.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn share_between_threads() {}
