/* The page's style sheet, except for the colours of causes, which view/html_palette.h adds. */
#pragma once

extern const char html_style[];
