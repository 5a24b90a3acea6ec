#[no_mangle]
pub extern "C" fn value() -> i32 {
    include_str!("value.txt").trim().parse().unwrap()
}
