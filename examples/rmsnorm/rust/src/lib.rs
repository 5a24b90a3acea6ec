//! `torch.ops.rmsnorm_rust.fingerprint`: the 64-bit FNV-1a hash of a CPU tensor's bytes.

mod torch;

use std::{ptr, slice};
use torch::*;

fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// A CPU tensor that the dispatcher has handed over.
struct Tensor(Handle);

impl Tensor {
    fn bytes(&self) -> &[u8] {
        let (mut data, mut dtype, mut count, mut contiguous) = (ptr::null(), 0, 0, false);
        // SAFETY: the handle is live, and a contiguous tensor holds `count` elements from `data`.
        unsafe {
            check(aoti_torch_is_contiguous(self.0, &mut contiguous));
            require(contiguous, c"expected a contiguous tensor");
            check(aoti_torch_get_data_ptr(self.0, &mut data));
            check(aoti_torch_get_dtype(self.0, &mut dtype));
            check(aoti_torch_get_numel(self.0, &mut count));
            match count as usize * aoti_torch_dtype_element_size(dtype) {
                0 => &[], // `data` may be null.
                length => slice::from_raw_parts(data, length),
            }
        }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        // SAFETY: a kernel owns its arguments.
        unsafe { aoti_torch_delete_tensor_object(self.0) };
    }
}

unsafe extern "C-unwind" fn fingerprint(stack: *mut u64, _arguments: u64, _results: u64) {
    let tensor = Tensor(*stack as Handle);
    *stack = fnv1a(tensor.bytes());
}

/// Called once, from Python. The libraries are never freed, so the operator stays registered.
#[no_mangle]
pub extern "C-unwind" fn register_operators() {
    let (space, file) = (c"rmsnorm_rust".as_ptr(), c"lib.rs".as_ptr());
    let (schema, key) = (c"fingerprint(Tensor tensor) -> int".as_ptr(), c"CPU".as_ptr());
    let (mut schemas, mut kernels) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the strings are static, and `fingerprint` uses the stack as its schema says.
    unsafe {
        check(aoti_torch_library_init_def(space, file, line!(), &mut schemas));
        check(aoti_torch_library_def(schemas, schema));
        check(aoti_torch_library_init_impl(space, key, file, line!(), &mut kernels));
        check(aoti_torch_library_impl(kernels, c"fingerprint".as_ptr(), fingerprint));
    }
}
