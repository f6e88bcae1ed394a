//! `string.format`.

use crate::library::arguments::{Args, Result, bad_argument, failure, require};
use crate::library::values::{Buffer, address, format_address, give, to_string};
use crate::text::format::{Directive, quote_float, quote_integer, quote_string};
use crate::{Value, Vm};

pub fn format(vm: &mut Vm, args: Args) -> Result {
    let (mut out, mut offset, mut index) = (Buffer::new(vm), 0, 1);
    loop {
        // `__tostring` may collect, so the template is fetched anew for each directive.
        let template = args.bytes(vm, 1)?;
        let rest = &template[offset..];
        let literal = rest.iter().position(|&byte| byte == b'%').unwrap_or(rest.len());
        out.append(&rest[..literal])?;
        let mut rest = match rest[literal..] {
            [] => return give(vm, out.finish(vm)?),
            [_, b'%', ..] => {
                out.push(b'%');
                offset += literal + 2;
                continue;
            }
            _ => &rest[literal + 1..],
        };
        index += 1;
        require(index <= args.count, index, "no value")?;
        let directive = Directive::parse(&mut rest).map_err(failure)?;
        offset = template.len() - rest.len();
        write_argument(vm, args, index, &directive, &mut out)?;
    }
}

fn write_argument(
    vm: &mut Vm,
    args: Args,
    index: usize,
    directive: &Directive,
    out: &mut Buffer,
) -> Result {
    match (directive.conversion, args.get(vm, index)) {
        (b'c' | b'd' | b'i' | b'u' | b'o' | b'x' | b'X', _) => {
            directive.write_integer(args.integer(vm, index)?, out)
        }
        (b'p', value) => {
            let shown = address(vm, value).map_or("(null)".into(), format_address);
            directive.write_text(shown.as_bytes(), out);
        }
        (b'q', Value::String(string)) => quote_string(string.items(), out),
        (b'q', Value::Integer(integer)) => quote_integer(integer, out),
        (b'q', Value::Float(float)) => quote_float(float, out),
        (b's', value) | (b'q', value @ (Value::Nil | Value::True | Value::False)) => {
            vm.transfer_one(value);
            to_string(vm)?;
            let start = out.len();
            out.append_value(vm.transfer_get(0))?;
            if directive.has_modifiers {
                require(!out[start..].contains(&0), index, "string contains zeros")?;
                directive.fit_text(start, out);
            }
        }
        (b'q', _) => return Err(bad_argument(index, "value has no literal form")),
        _ => directive.write_float(args.float(vm, index)?, out),
    }
    Ok(())
}
