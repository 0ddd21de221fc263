//! What the compiler says about mistakes with `#[service]`.

#[test]
fn mistakes_get_readable_compile_errors() {
    trybuild::TestCases::new().compile_fail("cases/*.rs");
}
