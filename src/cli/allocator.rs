//! Makes freed memory go back to the system, so that the memory budget bounds the resident size.

/// Left alone, glibc raises both thresholds with each large block that is freed, up to 32 and 64 MiB, and
/// then keeps that much in each thread's arena.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub fn release_freed_memory() {
    // SAFETY: `mallopt` takes two integers, and this runs before there is a second thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn release_freed_memory() {}
