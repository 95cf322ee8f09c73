/* The page's style sheet, except for the colours of causes, which view/html_palette.h adds. */
#pragma once

extern const char html_style[];
/* What the page of many nodes adds to it. */
extern const char html_fleet_style[];

/* A page up to its style sheet. */
#define HTML_STYLE_START                                                        \
	"<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"       \
	"<meta http-equiv='Content-Security-Policy' "                           \
	"content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"          \
	"<meta name='viewport' content='width=device-width,initial-scale=1'>\n" \
	"<style>\n"
