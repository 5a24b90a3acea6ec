//! The few functions of libtorch's stable C interface that this crate calls.

use std::ffi::{c_char, c_void, CStr};

pub type Handle = *mut c_void;

/// A kernel finds its arguments on `stack`, and leaves its results there.
pub type Kernel = unsafe extern "C-unwind" fn(stack: *mut u64, arguments: u64, results: u64);

type Text = *const c_char;

#[rustfmt::skip]
extern "C-unwind" {
    pub fn aoti_torch_get_data_ptr(tensor: Handle, data: *mut *const u8) -> i32;
    pub fn aoti_torch_get_dtype(tensor: Handle, dtype: *mut i32) -> i32;
    pub fn aoti_torch_get_numel(tensor: Handle, count: *mut i64) -> i32;
    pub fn aoti_torch_is_contiguous(tensor: Handle, answer: *mut bool) -> i32;
    pub fn aoti_torch_dtype_element_size(dtype: i32) -> usize;
    pub fn aoti_torch_delete_tensor_object(tensor: Handle) -> i32;
    pub fn aoti_torch_library_init_def(space: Text, file: Text, line: u32, library: *mut Handle) -> i32;
    pub fn aoti_torch_library_init_impl(space: Text, key: Text, file: Text, line: u32, library: *mut Handle) -> i32;
    pub fn aoti_torch_library_def(library: Handle, schema: Text) -> i32;
    pub fn aoti_torch_library_impl(library: Handle, name: Text, kernel: Kernel) -> i32;
    fn aoti_torch_check(condition: bool, function: Text, file: Text, line: u32, message: Text);
}

/// Raises a RuntimeError in Python unless `condition` holds.
pub fn require(condition: bool, message: &CStr) {
    // SAFETY: the strings outlive the call, and "C-unwind" lets the C++ exception through.
    unsafe { aoti_torch_check(condition, c"".as_ptr(), c"".as_ptr(), 0, message.as_ptr()) }
}

pub fn check(status: i32) {
    require(status == 0, c"a call into libtorch failed");
}
