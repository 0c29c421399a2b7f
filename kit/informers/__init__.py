"""Caches that a list and a watch keep true, shared by everything that reads a kind."""

from kit.informers.change import Change
from kit.informers.factory import Informer, InformerFactory
from kit.informers.lister import Lister

__all__ = ["Change", "Informer", "InformerFactory", "Lister"]
