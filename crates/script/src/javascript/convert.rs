//! Values into the engine, and out of it.

use std::sync::Arc;

use rquickjs::function::IntoArgs;
use rquickjs::{Coerced, Error, FromJs, Function, IntoJs, Object, Result, TypedArray};

use super::{Entry, Source};
use crate::number::{self, MAX_SAFE_INTEGER};
use crate::{Fields, Value, Width};

type Js<'js> = rquickjs::Value<'js>;

const MAX_DEPTH: usize = 24;

pub(super) struct Converter<'js> {
    prelude: Object<'js>,
    /// Graal.js has numbers for all integers, and signed bytes.
    is_like_graal: bool,
    /// The bytes that the result may still take. Its parts can be shared, and so take little in
    /// the engine.
    room: usize,
}

impl<'js> Converter<'js> {
    pub fn new(prelude: Object<'js>, source: &Source) -> Self {
        Self {
            prelude,
            is_like_graal: source.entry == Entry::Expression,
            room: source.limits.memory,
        }
    }

    fn call<T: FromJs<'js>>(&self, name: &str, arguments: impl IntoArgs<'js>) -> Result<T> {
        self.prelude.get::<_, Function<'js>>(name)?.call(arguments)
    }

    pub fn write(&self, value: &Value) -> Result<Js<'js>> {
        let ctx = self.prelude.ctx().clone();
        match value {
            Value::Null | Value::Unknown => Ok(Js::new_null(ctx)),
            Value::Boolean(flag) => Ok(Js::new_bool(ctx, *flag)),
            Value::Int(number, width) => {
                let is_safe = (-MAX_SAFE_INTEGER..=MAX_SAFE_INTEGER).contains(number);
                if *width < Width::Long || self.is_like_graal && is_safe {
                    return Ok(Js::new_number(ctx, *number as f64));
                }
                let number = i64::try_from(*number).map_err(|_| Error::Unknown)?;
                Js::new_big_int(ctx, number)
            }
            Value::Float(number) => Ok(Js::new_float(ctx, (*number).into())),
            Value::Double(number) => Ok(Js::new_float(ctx, *number)),
            Value::Decimal(number) => self.call("decimal", (number::java_text(number),)),
            Value::Text(text) => (&**text).into_js(&ctx),
            Value::Bytes(bytes) if self.is_like_graal => {
                let signed = Vec::from_iter(bytes.iter().map(|byte| byte.cast_signed()));
                TypedArray::<i8>::new_copy(ctx, signed).map(TypedArray::into_value)
            }
            Value::Bytes(bytes) => {
                TypedArray::<u8>::new_copy(ctx, bytes).map(TypedArray::into_value)
            }
            Value::Date(millis) => self.call("date", (*millis as f64,)),
            Value::List(items) => {
                let items = items.iter().map(|item| self.write(item));
                self.call("list", (items.collect::<Result<Vec<_>>>()?,))
            }
            Value::Map(fields) | Value::Struct(fields, _) => self.object(fields),
            Value::Object(results) => self.call("object", (self.object(results)?,)),
        }
    }

    fn object(&self, fields: &Fields) -> Result<Js<'js>> {
        let object = Object::new(self.prelude.ctx().clone())?;
        for (name, value) in fields.iter() {
            match value {
                Value::Unknown => self.call("unknown", (object.clone(), name.as_str()))?,
                // An outbox's payload can have such a member, and to set it would set the prototype.
                _ if name == "__proto__" => self.call(
                    "define",
                    (object.clone(), name.as_str(), self.write(value)?),
                )?,
                _ => object.set(name.as_str(), self.write(value)?)?,
            }
        }
        Ok(object.into_value())
    }

    fn charge(&mut self, bytes: usize) -> Result<()> {
        self.room = self.room.checked_sub(bytes).ok_or(Error::Allocation)?;
        Ok(())
    }

    fn text(&mut self, value: &Js<'js>) -> Result<String> {
        let Coerced::<String>(text) = value.get()?;
        self.charge(text.len()).map(|()| text)
    }

    pub fn read(&mut self, value: &Js<'js>, depth: usize) -> Result<Value> {
        self.charge(size_of::<(String, Value)>())?;
        let read = if value.is_undefined() {
            Some(Value::Unknown)
        } else if value.is_null() {
            Some(Value::Null)
        } else if value.is_string() {
            Some(Value::text(&self.text(value)?))
        } else if value.is_big_int() {
            (self.text(value)?.parse().ok()).map(|number| Value::Int(number, Width::Big))
        } else if let Some(object) = value.as_object().filter(|_| depth < MAX_DEPTH) {
            self.read_object(object, depth)?
        } else {
            (value.as_bool().map(Value::Boolean)).or(value.as_number().map(Value::Double))
        };
        match read {
            Some(read) => Ok(read),
            None => (self.call::<()>("refuse", (depth == MAX_DEPTH,))).and(Err(Error::Unknown)),
        }
    }

    fn read_object(&mut self, object: &Object<'js>, depth: usize) -> Result<Option<Value>> {
        let described: Object<'js> = self.call("describe", (object.clone(),))?;
        let (kind, detail): (String, Js<'js>) = (described.get(0)?, described.get(1)?);
        let number = detail.as_number().filter(|number| number.is_finite());
        Ok(match (kind.as_str(), number) {
            ("decimal", _) => number::parse(&self.text(&detail)?).map(Value::Decimal),
            ("date", Some(millis)) => Some(Value::Date(millis as i64)),
            ("bytes", _) => {
                let Coerced::<String>(digits) = detail.get()?;
                self.charge(digits.len() / 2)?;
                hex::decode(digits).ok().map(|it| Value::Bytes(it.into()))
            }
            ("list", Some(length)) => {
                let items = (0..length as u32).map(|at| self.read(&object.get(at)?, depth + 1));
                Some(Value::List(items.collect::<Result<_>>()?))
            }
            ("object", _) => {
                let fields = object.props::<String, Js<'js>>().map(|entry| {
                    let (name, value) = entry?;
                    self.charge(name.len())?;
                    Ok((name, self.read(&value, depth + 1)?))
                });
                let fields = fields.collect::<Result<_>>()?;
                Some(Value::Struct(fields, Arc::new(Value::Null)))
            }
            _ => None,
        })
    }
}
