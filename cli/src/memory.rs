//! The allocator and its settings.
#![allow(unsafe_code)]

// It gives freed memory back within seconds, which keeps an idle worker small. It serves librdkafka too, which makes
// an allocation for each message on one thread and frees it on another.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

// Until then large buffers are used again, not given back at once and faulted in afresh.
#[unsafe(export_name = "malloc_conf")]
#[cfg(target_os = "linux")]
static SETTINGS: &[u8; 51] = b"oversize_threshold:0,dirty_decay_ms:3000,narenas:1\0";

/// Huge pages keep an idle server large. On a virtual machine that gives free memory back to its host, they can also
/// double the time of a short job.
pub fn refuse_huge_pages() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes only integers, and changes nothing but how the kernel backs our memory.
    unsafe {
        libc::prctl(
            libc::PR_SET_THP_DISABLE,
            1 as libc::c_ulong,
            0 as libc::c_ulong,
            0 as libc::c_ulong,
            0 as libc::c_ulong,
        );
    }
}
