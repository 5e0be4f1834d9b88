//! Names of C++, Rust and Numba.

/// A function's or variable's name as its source spells it, without parameters.
pub fn demangle(name: &str) -> String {
    // Rust's older names are valid C++ ones too, but only they end in a hash.
    let is_rust = name.starts_with("_R")
        || name.len().checked_sub(20).is_some_and(|hash| name.as_bytes()[hash..].starts_with(b"17h"));
    if let Some(rust) = rustc_demangle::try_demangle(name).ok().filter(|_| is_rust) {
        return format!("{rust:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    let plain = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok());
    plain.map_or_else(|| name.to_owned(), without_numbas_tags)
}

/// Numba tags a name with a count, as in `[abi:v1]`, and then with a hundred characters for its settings.
fn without_numbas_tags(name: String) -> String {
    let Some((function, _)) = name.split_once("[abi:v").filter(|(_, tags)| tags.contains("][abi:")) else {
        return name;
    };
    let function = function.trim_start_matches("cudapy::").trim_start_matches("__main__::");
    function.replace("_3clocals_3e", "<locals>").replace("::", ".")
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn names_read_as_in_the_source() {
        assert_eq!(demangle("_Z5scaleIfEvPT_i"), "scale<float>");
        assert_eq!(demangle("_ZN7kernels3add17h0123456789abcdefE"), "kernels::add");
        assert_eq!(demangle("_ZN8__main__7reverseB2v1B12cw51cXTLSUwvE5ArrayIfLi1E1C7mutable7alignedE"), "reverse");
        assert_eq!(demangle("_ZN2nn12_3clocals_3e3addB3v12B4cw51Ex"), "nn.<locals>.add");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("größe_des_puffers_abc"), "größe_des_puffers_abc");
    }
}
