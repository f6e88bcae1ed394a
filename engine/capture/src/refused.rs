//! Tests that code outside the subset does not compile. Each is paired with a near copy that does, so that it cannot
//! fail for another reason.

macro_rules! pairs {
    ($($name:ident: $shared:literal, accepted: $accepted:literal, refused: $refused:literal;)*) => {$(
        #[doc = concat!("```\n", pairs!($shared, $accepted), "\n```")]
        #[doc = concat!("```compile_fail\n", pairs!($shared, $refused), "\n```")]
        mod $name {}
    )*};
    ($shared:literal, $own:literal) => {
        concat!(
            "extern crate self as gradal_framework;\n",
            "use gradal_capture::*;\nuse gradal_heap::{__private, Gc};\n",
            $shared, "\n", $own, "\nfn main() {}"
        )
    };
}

pairs! {
    a_callee_without_a_twin: "#[capture] fn caller() -> u8 { callee() }",
        accepted: "#[boundary] fn callee() -> u8 { 1 }",
        refused: "fn callee() -> u8 { 1 }";
    a_borrowed_local: "#[boundary] fn keep(byte: &u8) -> &u8 { byte }",
        accepted: "#[capture] fn f(byte: &u8) -> u8 { *keep(byte) }",
        refused: "#[capture] fn f(byte: u8) -> u8 { *keep(&byte) }";
    a_borrowed_receiver: "#[derive(Data)] struct S(u8); #[capture] fn f(s: S) -> u8 { s.get() }",
        accepted: "#[capture] impl S { fn get(self) -> u8 { self.0 } }",
        refused: "#[capture] impl S { fn get(&self) -> u8 { self.0 } }";
    a_field_behind_an_exclusive_borrow: "#[derive(Layout)] struct S(u8);",
        accepted: "#[capture] fn f(s: &S) -> u8 { s.0 }",
        refused: "#[capture] fn f(s: &mut S) -> u8 { s.0 }";
    a_method_hidden_by_one_that_takes_a_value:
        "#[derive(Clone, Copy)] struct S; #[capture] impl S { fn get(&self) -> u8 { 1 } }
         #[capture] fn f(s: &S) -> u8 { (*s).get() }",
        accepted: "trait T: Sized { fn other(self) -> u8 { 2 } } impl T for S {}",
        refused: "trait T: Sized { fn get(self) -> u8 { 2 } } impl T for S {}";
    a_method_hidden_by_one_of_a_pointer:
        "struct S; #[capture] impl S { fn get(&self) -> u8 { 1 } } #[capture] fn f(s: &Box<S>) -> u8 { s.get() }",
        accepted: "trait T { fn other(&self) -> u8 { 2 } } impl T for Box<S> {}",
        refused: "trait T { fn get(&self) -> u8 { 2 } } impl T for Box<S> {}";
    an_override_that_is_not_captured: "#[capture] trait T { fn get() -> u8 { 1 } }",
        accepted: "#[capture] impl T for u8 { fn get() -> u8 { 2 } }",
        refused: "impl T for u8 { fn get() -> u8 { 2 } }";
    a_native_override: "#[capture] trait T { fn get() -> u8 { 1 } }",
        accepted: "#[capture] impl T for u8 { #[boundary] fn get() -> u8 { 2 } }",
        refused: "#[capture] impl T for u8 { #[native] fn get() -> u8 { 2 } }";
    an_overloaded_operator:
        "#[derive(Data)] struct S(u8); impl std::ops::Add for S { type Output = u8; fn add(self, _: S) -> u8 { 0 } }",
        accepted: "#[capture] fn f(a: S, b: S) -> u8 { a.0 + b.0 }",
        refused: "#[capture] fn f(a: S, b: S) -> u8 { a + b }";
    a_constant_that_looks_like_a_binding: "#[capture] fn f(a: u8) -> u8 { match a { one => 1, _ => 2 } }",
        accepted: "",
        refused: "const one: u8 = 1;";
    an_untraced_reference: "",
        accepted: "#[derive(Layout)] struct S<'m>(Gc<'m, u8>);",
        refused: "#[derive(Layout)] struct S<'m>(#[untraced] Gc<'m, u8>);";
    a_mutable_static: "#[capture] unsafe fn f() -> u64 { COUNT as u64 }",
        accepted: "static COUNT: u8 = 0;",
        refused: "static mut COUNT: u8 = 0;";
    a_wide_payload: "",
        accepted: "#[tagged] #[derive(Clone, Copy)] enum V { Nil, Pair(u32) }",
        refused: "#[tagged] #[derive(Clone, Copy)] enum V { Nil, Pair((u32, u32)) }";
}
