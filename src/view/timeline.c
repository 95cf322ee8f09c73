/* Each gap is a slice on its CPU's track, with the links of its chain as slices inside it. */
#include "view/timeline.h"

#include "result/key_frames.h"
#include "result/short_name.h"
#include "view/page.h"

#define SHOWN_FRAMES 64

static void add_text(struct buf *out, const char *key, const char *text)
{
	AUTO_BUF struct buf printable = { 0 };

	text_add_printable(&printable, text);
	buf_printf(out, "\"%s\":", key);
	text_add_json(out, buf_str(&printable));
	out->failed |= printable.failed;
}

/* The format counts microseconds, and a double would round them. */
static void add_time(struct buf *out, const char *key, uint64_t ns)
{
	buf_printf(out, ",\"%s\":%ju.%03u", key, (uintmax_t)(ns / NS_PER_US),
		   (unsigned)(ns % NS_PER_US));
}

/* A track is a thread in this format. Viewers treat thread 0 as idle, and 1 is the process. */
static void start_event(struct buf *out, const char *phase, int cpu, const char *name)
{
	buf_printf(out, ",\n{\"ph\":\"%s\",\"pid\":1,\"tid\":%d,", phase, cpu + 2);
	add_text(out, "name", name);
}

/* Starts a member of the object that is open. */
static void separate(struct buf *out)
{
	if (out->length && out->data[out->length - 1] != '{')
		buf_puts(out, ",");
}

static void add_argument(struct buf *out, const char *key, const char *text)
{
	if (!*text)
		return;
	separate(out);
	add_text(out, key, text);
}

/* A trace may have 100,000 gaps, so each frame has its short name. */
static void add_stack(struct buf *out, const char *key, const struct frames *frames)
{
	if (!frames)
		return;
	separate(out);
	buf_printf(out, "\"%s\":[", key);
	for (size_t i = 0; i < MIN(frames->count, SHOWN_FRAMES); i++) {
		AUTO_BUF struct buf name = { 0 };

		text_add_printable(&name, short_name_of(frames->entries[i].name).text);
		buf_puts(&name, i < frames->kernel_count ? " [kernel]" : "");
		buf_puts(out, i ? "," : "");
		text_add_json(out, buf_str(&name));
		out->failed |= name.failed;
	}
	buf_puts(out, frames->count > SHOWN_FRAMES ? ",\"[outer frames]\"]" : "]");
}

static void add_arguments(struct buf *out, const struct noise_result *noise,
			  const struct noise_link *link)
{
	const char *words = key_frames_relation_words(noise_link_relation(link));

	buf_puts(out, ",\"args\":{");
	add_argument(out, "function", link->function);
	add_argument(out, "origin", link->origin);
	if (link->origin[0] && words)
		add_argument(out, "relation", words);
	add_stack(out, link->is_at_sleep ? "stack_at_sleep" : "stack",
		  noise_result_gap_stack(noise, link->stack));
	add_stack(out, "origin_stack", noise_result_gap_stack(noise, link->origin_stack));
	buf_puts(out, "}");
}

static void add_gap_arguments(struct buf *out, const struct noise_gap *gap)
{
	if (!gap->steal_ns && !latency_split_is_set(&gap->wakeup))
		return;
	buf_puts(out, ",\"args\":{");
	if (gap->steal_ns)
		buf_printf(out, "\"steal_ns\":%ju", (uintmax_t)gap->steal_ns);
	for (int part = 0; part < LATENCY_PARTS; part++) {
		if (!gap->wakeup.part_ns[part])
			continue;
		separate(out);
		buf_printf(out, "\"%s_ns\":%ju", latency_part_names[part],
			   (uintmax_t)gap->wakeup.part_ns[part]);
	}
	buf_puts(out, "}");
}

static void add_gap(struct buf *out, const struct noise_result *noise, int cpu,
		    const struct noise_gap *gap)
{
	uint64_t at_ns = gap->at_ns;

	start_event(out, "X", cpu, latency_split_is_set(&gap->wakeup) ? "wake-up" : "gap");
	add_time(out, "ts", at_ns);
	add_time(out, "dur", gap->duration_ns);
	add_gap_arguments(out, gap);
	buf_puts(out, ",\"cat\":\"gap\"}");
	FOR_EACH(link, gap->chain, gap->chain_count) {
		start_event(out, "X", cpu, label_cause(&link->id).text);
		add_time(out, "ts", at_ns);
		add_time(out, "dur", link->duration_ns);
		buf_puts(out, ",");
		add_text(out, "cat", cause_id_kind_name(&link->id));
		add_arguments(out, noise, link);
		buf_puts(out, "}");
		at_ns += link->duration_ns;
	}
}

static void add_cpu(struct buf *out, const struct noise_result *noise, const struct noise_cpu *cpu)
{
	char name[sizeof(struct page_label) + sizeof(cpu->events->type)];

	start_event(out, "M", cpu->cpu, "thread_name");
	buf_printf(out, ",\"args\":{\"name\":\"CPU %d%s\"}}", cpu->cpu,
		   noise_cpu_measured(cpu) ? "" : " (not measured)");
	if (cpu->gap_count)
		FOR_EACH(gap, cpu->gaps, cpu->gap_count)
			add_gap(out, noise, cpu->cpu, gap);
	else
		FOR_EACH(gap, cpu->worst, cpu->worst_count)
			add_gap(out, noise, cpu->cpu, gap);
	FOR_EACH(event, cpu->events, cpu->event_count) {
		STR_FORMAT(name, "%s %s", event->type, label_cause(&event->id).text);
		start_event(out, "i", cpu->cpu, name);
		add_time(out, "ts", event->at_ns);
		buf_puts(out, ",\"cat\":\"event\",\"s\":\"t\"}");
	}
}

void timeline_write(struct buf *out, const struct result *result)
{
	buf_printf(out,
		   "{\"displayTimeUnit\":\"ns\",\"otherData\":{\"start_unix_ns\":\"%ju\"},"
		   "\"traceEvents\":[\n"
		   "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{",
		   (uintmax_t)result->noise.start_unix_ns);
	add_text(out, "name", result->host.name);
	buf_puts(out, "}}");
	FOR_EACH(cpu, result->noise.cpus, result->noise.cpu_count)
		add_cpu(out, &result->noise, cpu);
	buf_puts(out, "\n]}\n");
}
