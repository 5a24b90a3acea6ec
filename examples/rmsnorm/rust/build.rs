//! Links the libtorch of the Python that is building this package.

use std::{env, process::Command};

// Finding torch is much quicker than importing it.
const FIND_TORCH: &str =
    "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])";

fn main() {
    println!("cargo::rerun-if-env-changed=PYTHON_SYS_EXECUTABLE");
    println!("cargo::rerun-if-env-changed=PYO3_PYTHON");
    let python = env::var("PYTHON_SYS_EXECUTABLE")
        .or_else(|_| env::var("PYO3_PYTHON"))
        .unwrap_or_else(|_| "python3".into());
    let found = Command::new(&python)
        .args(["-c", FIND_TORCH])
        .output()
        .unwrap_or_else(|error| panic!("cannot run {python}: {error}"));
    assert!(found.status.success(), "{python} has no torch");

    let libraries = format!("{}/lib", String::from_utf8_lossy(&found.stdout).trim_end());
    println!("cargo::rerun-if-changed={libraries}/libtorch_cpu.so");
    println!("cargo::rustc-link-search=native={libraries}");
    println!("cargo::rustc-link-lib=dylib=torch_cpu");
}
