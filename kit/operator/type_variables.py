"""The type variables of `Context`, `CustomResource` and `Operator`.

With `object` as the default, a type checker refuses `ctx.status.anything` until the annotation names the status type.
"""

from typing import TYPE_CHECKING, Any

from typing_extensions import TypeVar

if TYPE_CHECKING:
    from pydantic import BaseModel

Spec_co = TypeVar("Spec_co", covariant=True, default=Any)
Status_co = TypeVar("Status_co", covariant=True, default=object)
Outside_co = TypeVar("Outside_co", covariant=True, default=object)

Model = TypeVar("Model", bound="BaseModel")  # a model of the official client, such as `V1Deployment`
