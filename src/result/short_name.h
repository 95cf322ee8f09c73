/* Shortens a function's name, since one from C++ or Rust can be longer than a screen. */
#pragma once

#define SHORT_NAME_LIMIT 48

/* It is no more printable than the name that it was made from. */
struct short_name {
	char text[SHORT_NAME_LIMIT + 1];
};

/*
 * Leaves out the return type and the arguments of the function and its templates, and then the
 * outer namespaces: "void ns::Pool<int>::drain<true>(int) const" becomes "ns::Pool::drain".
 */
struct short_name short_name_of(const char *name);
/* The start of the name without those types and arguments. It keeps the outer namespaces. */
struct short_name short_name_start(const char *name);
