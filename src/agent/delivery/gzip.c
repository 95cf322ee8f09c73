/* Compresses and decompresses with zlib. */

#include "agent/delivery/gzip.h"

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (16 + MAX_WBITS)
#define STEP_BYTES 65536

int gzip_pack(const char *bytes, size_t length, struct buf *out)
{
	z_stream stream = { (const Bytef *)bytes, length };

	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY) !=
	    Z_OK)
		return -ENOMEM;
	stream.avail_out = deflateBound(&stream, length);
	stream.next_out = (Bytef *)buf_reserve(out, stream.avail_out);

	bool is_done = stream.next_out && deflate(&stream, Z_FINISH) == Z_STREAM_END;
	if (is_done)
		buf_end_at(out, (char *)stream.next_out);
	deflateEnd(&stream);
	return is_done ? 0 : -ENOMEM;
}

int gzip_unpack(const char *bytes, size_t length, size_t limit, struct buf *out)
{
	z_stream stream = { (const Bytef *)bytes, length };
	int code = inflateInit2(&stream, GZIP_WINDOW);

	while (code == Z_OK && out->length <= limit) {
		stream.avail_out = STEP_BYTES;
		if (!(stream.next_out = (Bytef *)buf_reserve(out, STEP_BYTES)))
			break;
		code = inflate(&stream, Z_NO_FLUSH);
		buf_end_at(out, (char *)stream.next_out);
		/* One file may follow another. */
		if (code == Z_STREAM_END && stream.avail_in)
			code = inflateReset(&stream);
	}
	inflateEnd(&stream);
	if (out->failed || code == Z_MEM_ERROR)
		return -ENOMEM;
	if (out->length > limit)
		return -EFBIG;
	return code == Z_STREAM_END ? 0 : -EILSEQ;
}
