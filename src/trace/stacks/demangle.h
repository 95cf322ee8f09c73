/*
 * Turns the symbols of C++ and Rust into the functions' qualified names, without parameters and
 * without the arguments of templates: "book::Side::insert".
 *
 * Both schemes refer back to earlier parts of a symbol, so that a crafted one of a few hundred
 * bytes stands for terabytes of text. Time and memory are bounded here for any symbol.
 */
#pragma once

#include "base/buf.h"

/* Appends the name, or the symbol itself if it cannot be demangled. */
void demangle(const char *symbol, struct buf *out);
