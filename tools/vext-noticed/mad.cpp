// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "mad.hpp"

#include <endian.h>

#include <cstring>

#include <infiniband/umad_sa.h>

namespace vext::notices {
namespace {

constexpr size_t header_size = offsetof(umad_sa_packet, data);

// Offsets in an InformInfo.
namespace inform {
constexpr size_t lid_range_begin = 16, is_generic = 22, subscribe = 23, type = 24, trap = 26,
		 qp = 28, response_time = 31, producer_type = 33;
}

// An InformInfoRecord is the subscriber's GID, an index and an InformInfo.
constexpr size_t info_in_record = 24;
constexpr uint64_t by_subscriber_gid = 1;

// Offsets in a PathRecord, and the bits that ask for a match with them.
namespace path {
constexpr size_t destination = 8, source = 24, destination_lid = 40;
constexpr uint64_t by_destination = 1 << 2, by_source = 1 << 3, by_destination_lid = 1 << 4;
} // namespace path

// We promise to answer a Report within 4.096 us << 18, which is about a second.
constexpr uint8_t response_time_value = 18;

void put(std::span<uint8_t> bytes, size_t offset, size_t width, uint64_t value)
{
	for (size_t i = width; i--; value >>= 8)
		bytes[offset + i] = static_cast<uint8_t>(value);
}

umad_sa_packet make_packet(uint8_t method, uint16_t attribute, Bytes data)
{
	umad_sa_packet packet{};
	packet.mad_hdr.base_version = UMAD_BASE_VERSION;
	packet.mad_hdr.mgmt_class = UMAD_CLASS_SUBN_ADM;
	packet.mad_hdr.class_version = UMAD_SA_CLASS_VERSION;
	packet.mad_hdr.method = method;
	packet.mad_hdr.attr_id = htobe16(attribute);
	std::copy(data.begin(), data.end(), packet.data);
	return packet;
}

Mad bytes_of(const umad_sa_packet &packet)
{
	const auto *start = reinterpret_cast<const uint8_t *>(&packet);
	return {start, start + sizeof(packet)};
}

umad_sa_packet header_of(Bytes mad)
{
	umad_sa_packet packet{};
	std::memcpy(&packet, mad.data(), header_size);
	return packet;
}

// The stride is 0 in a table with no records.
std::optional<Records> parse_table(Bytes data, size_t stride)
{
	Records records;
	if (stride && stride < info_in_record + Record::size)
		return {};
	for (; stride && data.size() >= stride; data = data.subspan(stride))
		records.emplace(data.subspan(info_in_record));
	return records;
}

} // namespace

Record::Record(uint16_t trap)
{
	put(bytes_, inform::lid_range_begin, 2, 0xffff);
	put(bytes_, inform::is_generic, 1, 1);
	put(bytes_, inform::type, 2, 0xffff);
	put(bytes_, inform::trap, 2, trap);
	put(bytes_, inform::qp, 3, gsi_qp);
	put(bytes_, inform::response_time, 1, response_time_value);
	put(bytes_, inform::producer_type, 3, 0xffffff);
}

Record::Record(Bytes inform_info)
{
	std::copy_n(inform_info.begin(), size, bytes_.begin());
	put(bytes_, inform::subscribe, 1, 0);
	// The SA hides the QP in a list, but wants it in an unsubscription.
	put(bytes_, inform::qp, 3, gsi_qp);
}

uint16_t Record::trap() const
{
	return big_endian<uint16_t>(bytes_, inform::trap);
}

Mad make_set(const Record &record, bool subscribe, uint64_t sm_key)
{
	umad_sa_packet packet = make_packet(UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO, record.bytes());
	packet.data[inform::subscribe] = subscribe;
	put(packet.sm_key, 0, sizeof(packet.sm_key), sm_key);
	return bytes_of(packet);
}

Mad make_get_table(const Gid &subscriber)
{
	umad_sa_packet packet =
		make_packet(UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_INFORM_INFO_REC, subscriber);
	packet.comp_mask = htobe64(by_subscriber_gid);
	return bytes_of(packet);
}

Mad make_get_path(const Attachment &attachment, const std::optional<Gid> &gid)
{
	umad_sa_packet packet = make_packet(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, {});
	std::copy(attachment.gid.begin(), attachment.gid.end(), packet.data + path::source);
	put(packet.data, path::destination_lid, 2, attachment.sa.lid);
	if (gid)
		std::copy(gid->begin(), gid->end(), packet.data + path::destination);
	packet.comp_mask = htobe64(path::by_source | path::by_destination_lid |
				   (gid ? path::by_destination : 0));
	return bytes_of(packet);
}

void set_transaction(Mad &request, uint32_t transaction)
{
	put(request, offsetof(umad_hdr, tid), sizeof(uint64_t), transaction);
}

Mad make_report_response(Bytes report)
{
	umad_sa_packet packet = make_packet(UMAD_METHOD_REPORT_RESP, UMAD_ATTR_NOTICE,
					    report.subspan(header_size, VEXT_SA_NOTICE_SIZE));
	packet.mad_hdr.tid = header_of(report).mad_hdr.tid;
	packet.mad_hdr.attr_mod = header_of(report).mad_hdr.attr_mod;
	return bytes_of(packet);
}

std::variant<Malformed, Report, Response> parse_mad(Bytes mad)
{
	if (mad.size() < header_size)
		return Malformed{};
	const umad_sa_packet packet = header_of(mad);
	const umad_hdr &header = packet.mad_hdr;
	if (header.base_version != UMAD_BASE_VERSION || header.mgmt_class != UMAD_CLASS_SUBN_ADM ||
	    header.class_version != UMAD_SA_CLASS_VERSION)
		return Malformed{};
	const auto is = [&](uint8_t method, uint16_t attribute) {
		return header.method == method && be16toh(header.attr_id) == attribute;
	};

	const Bytes data = mad.subspan(header_size);
	const uint64_t transaction = be64toh(header.tid);
	if (is(UMAD_METHOD_REPORT, UMAD_ATTR_NOTICE) && data.size() >= VEXT_SA_NOTICE_SIZE)
		return Report{transaction, Notice::from(data)};

	const uint16_t status = be16toh(header.status);
	Response response{static_cast<uint32_t>(transaction), be16toh(header.attr_id),
			  (status & UMAD_STATUS_BUSY) != 0, status};
	if (is(UMAD_METHOD_GET_RESP, UMAD_ATTR_INFORM_INFO))
		return response;
	if (is(UMAD_METHOD_GET_RESP, UMAD_SA_ATTR_PATH_REC)) {
		if (status)
			return response;
		if (data.size() < path::source)
			return Malformed{};
		std::copy_n(&data[path::destination], sizeof(Gid), response.destination.begin());
		return response;
	}
	if (!is(UMAD_SA_METHOD_GET_TABLE_RESP, UMAD_SA_ATTR_INFORM_INFO_REC))
		return Malformed{};

	if (status == UMAD_SA_STATUS_NO_RECORDS << 8)
		response.status = 0;
	if (status)
		return response;
	auto records = parse_table(data, size_t{be16toh(packet.attr_offset)} * 8);
	if (!records)
		return Malformed{};
	response.records = std::move(*records);
	return response;
}

} // namespace vext::notices
