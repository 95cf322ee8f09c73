/* The page's style sheet, but for the colours of causes, which view/html_palette.h adds. */
#pragma once

extern const char html_style[];
