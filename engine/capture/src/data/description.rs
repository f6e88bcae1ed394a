//! What the recorder knows about a type that it holds in registers.

use std::any::{TypeId, type_name};
use std::sync::{Mutex, OnceLock, PoisonError};

use gradal_ir::AliasClass;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Data, Scalars};
use crate::callee::Registry;
use crate::layout::{ByData, Layout, VariantNames};
use crate::{Callee, Scalar, Shim};

pub struct Description {
    pub(crate) id: TypeId,
    pub name: &'static str,
    pub scalars: Vec<Scalar>,
    pub(crate) form: Form,
    /// Whether the value is or holds a `&mut`.
    pub(crate) exclusive: bool,
    /// Maps an address to the value there.
    read: Shim,
    reader: OnceLock<Callee>,
}

pub(crate) enum Form {
    Opaque,
    Bool,
    Integer {
        signed: bool,
    },
    Float,
    /// A reference or a raw pointer.
    Address,
    /// A `fn` pointer of any signature.
    Code,
    /// A struct or tuple has one variant.
    Composite {
        discriminant: Discriminant,
        variants: Vec<Variant>,
    },
}

/// How a value tells its variant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Discriminant {
    None,
    /// By its first scalar.
    First {
        signed: bool,
    },
    /// Its one scalar is null in the first variant, and otherwise the payload of the second.
    Null,
    Tag,
}

pub(crate) struct Variant {
    pub name: &'static str,
    pub discriminant: u64,
    pub fields: Vec<Field>,
}

pub(crate) struct Field {
    pub name: &'static str,
    pub ty: &'static Description,
    /// Which scalars of the whole are the field's.
    pub slots: Vec<usize>,
}

type DescribeList = fn(&mut Vec<&'static Description>);

pub fn description_of<T: Data>() -> &'static Description {
    static DESCRIPTIONS: Registry<Description> = Registry::new();
    DESCRIPTIONS.get(typeid::of::<T>(), &T::describe)
}

/// The class of the field of `T` that is declared at position `field`.
pub fn alias_class<T: ?Sized>(field: usize) -> AliasClass {
    intern_class(typeid::of::<T>(), field)
}

/// The class of all elements of type `T`, in any slice or array.
pub fn element_class<T>() -> AliasClass {
    alias_class::<[T]>(0)
}

pub(crate) fn intern_class(owner: TypeId, field: usize) -> AliasClass {
    /// The classes below are the runtime's.
    const FIRST: u32 = 64;
    static CLASSES: Mutex<FxHashMap<(TypeId, usize), AliasClass>> =
        Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
    let mut classes = CLASSES.lock().unwrap_or_else(PoisonError::into_inner);
    let next = AliasClass(FIRST + classes.len() as u32);
    *classes.entry((owner, field)).or_insert(next)
}

unsafe extern "C" fn read_at<T: Data>(words: *mut u64) {
    // SAFETY: the argument is the address of a `T`, which has no destructor and so may be duplicated.
    unsafe { words.cast::<*const T>().read().read().into_words(words) }
}

impl Description {
    /// A value that captured code only passes along. If it is as large as its scalars, they lie in order.
    pub fn opaque<T: Data>() -> Description {
        const {
            assert!(
                !std::mem::needs_drop::<T>(),
                "a value that captured code holds has no destructor"
            )
        };
        Description::new(
            typeid::of::<T>(),
            type_name::<T>(),
            size_of::<T>(),
            const { &T::SCALARS },
            read_at::<T>,
        )
    }

    /// A transparent wrapper of `Inner`, with the same scalars, that captured code does not look into.
    pub fn wrapper<T: Data, Inner: Data>() -> Description {
        let inner = description_of::<Inner>();
        Description {
            scalars: inner.scalars.clone(),
            exclusive: inner.exclusive,
            ..Description::opaque::<T>()
        }
    }

    fn new(
        id: TypeId,
        name: &'static str,
        size: usize,
        scalars: &Scalars,
        read: Shim,
    ) -> Description {
        let packed = scalars.types().iter().map(|ty| ty.bytes() as usize).sum::<usize>() == size;
        let mut end = 0;
        let place = |&ty: &gradal_ir::Type| {
            end += ty.bytes();
            Scalar { ty, offset: packed.then(|| end - ty.bytes()), alias: AliasClass::ANY }
        };
        let scalars = scalars.types().iter().map(place).collect();
        Description {
            id,
            name,
            scalars,
            form: Form::Opaque,
            exclusive: false,
            read,
            reader: OnceLock::new(),
        }
    }

    pub(crate) fn of_form<T: Data>(form: Form) -> Description {
        Description { form, ..Description::opaque::<T>() }
    }

    /// A struct or a tuple, whose scalars are those of its `fields` in order.
    pub fn structure<T: Data + Layout<ByData>>(fields: DescribeList) -> Description {
        let mut description =
            Description::opaque::<T>().composite(Discriminant::None, T::VARIANTS, &[fields], &[]);
        description.place_fields(T::OFFSETS);
        description
    }

    /// An enum whose scalars are [`Scalars::variants`] of its `payloads`.
    pub fn enumeration<T: Data + Layout<ByData>>(payloads: &[DescribeList]) -> Description {
        let discriminant = Discriminant::First { signed: false };
        let mut description =
            Description::opaque::<T>().composite(discriminant, T::VARIANTS, payloads, &[]);
        description.scalars.iter_mut().for_each(|scalar| scalar.offset = None);
        description
    }

    /// An enum that is its discriminant, in memory too.
    pub fn fieldless<T: Data + Layout<ByData>>(discriminants: &[i128]) -> Description {
        let discriminant =
            Discriminant::First { signed: discriminants.iter().any(|&value| value < 0) };
        Description::opaque::<T>().composite(discriminant, T::VARIANTS, &[], discriminants)
    }

    pub fn tagged<T: Data + Layout<ByData>>(
        payloads: &[DescribeList],
        tags: &[i128],
    ) -> Description {
        Description::opaque::<T>().composite(Discriminant::Tag, T::VARIANTS, payloads, tags)
    }

    pub(crate) fn nullable<T: Data + Layout<ByData>>(payloads: &[DescribeList]) -> Description {
        Description::opaque::<T>().composite(Discriminant::Null, T::VARIANTS, payloads, &[])
    }

    /// Adds the variants. Those beyond `payloads` have none, and those beyond `values` count up from zero.
    fn composite(
        mut self,
        discriminant: Discriminant,
        names: &[VariantNames],
        payloads: &[DescribeList],
        values: &[i128],
    ) -> Description {
        let types = |scalars: &[Scalar], start: Scalars| {
            scalars.iter().fold(start, |all, scalar| all.with(scalar.ty))
        };
        let mut variants = Vec::new();
        for (index, &(name, field_names)) in names.iter().enumerate() {
            let mut descriptions = Vec::new();
            if let Some(describe) = payloads.get(index) {
                describe(&mut descriptions);
            }
            self.exclusive |= descriptions.iter().any(|field| field.exclusive);
            let mut slots = match discriminant {
                Discriminant::First { .. } => {
                    let payload = descriptions
                        .iter()
                        .fold(Scalars::NONE, |all, field| types(&field.scalars, all));
                    types(&self.scalars, Scalars::NONE).place(&payload).into_iter()
                }
                _ => std::array::from_fn(|slot| slot).into_iter(),
            };
            let field = |(&name, ty): (_, &'static Description)| Field {
                name,
                ty,
                slots: slots.by_ref().take(ty.scalars.len()).collect(),
            };
            variants.push(Variant {
                name,
                discriminant: values
                    .get(index)
                    .map_or(index as u64, |&value| self.scalars[0].ty.truncate(value as u64)),
                fields: field_names.iter().zip(descriptions).map(field).collect(),
            });
        }
        Description { form: Form::Composite { discriminant, variants }, ..self }
    }

    fn place_fields(&mut self, offsets: &[usize]) {
        let mut scalars = Vec::new();
        for (index, (field, &start)) in self.variants()[0].fields.iter().zip(offsets).enumerate() {
            scalars.extend(field.ty.scalars.iter().map(|scalar| Scalar {
                ty: scalar.ty,
                offset: scalar.offset.map(|offset| offset + start as u32),
                alias: if scalar.alias == AliasClass::ANY {
                    intern_class(self.id, index)
                } else {
                    scalar.alias
                },
            }));
        }
        self.scalars = scalars;
    }

    pub(crate) fn variants(&self) -> &[Variant] {
        match &self.form {
            Form::Composite { variants, .. } => variants,
            _ => &[],
        }
    }

    pub(crate) fn discriminant(&self) -> Discriminant {
        match self.form {
            Form::Composite { discriminant, .. } => discriminant,
            _ => Discriminant::None,
        }
    }

    pub(crate) fn is_signed(&self) -> bool {
        matches!(self.form, Form::Integer { signed: true })
            || self.discriminant() == Discriminant::First { signed: true }
    }

    pub(crate) fn is_same_type(&self, other: &Description) -> bool {
        self.id == other.id || matches!((&self.form, &other.form), (Form::Code, Form::Code))
    }

    /// Whether each scalar can be loaded by itself.
    pub(crate) fn has_known_layout(&self) -> bool {
        self.scalars.iter().all(|scalar| scalar.offset.is_some())
    }

    pub(crate) fn words(&self) -> usize {
        self.scalars.iter().map(|scalar| scalar.ty.words()).sum()
    }

    /// A pure function from an address to the value there.
    pub(crate) fn reader(&'static self) -> &'static Callee {
        self.reader.get_or_init(|| {
            Callee::accessor(self.name, self.read, vec![description_of::<usize>()], self)
        })
    }
}
