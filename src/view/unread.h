/* The files that a report on many results has left out. */
#pragma once

#include "result/many.h"
#include "view/page.h"

/* Writes nothing if there are none. */
void unread_write(struct page *page, const struct many_unread_list *unread);
