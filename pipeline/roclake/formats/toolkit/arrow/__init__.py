"""What readers share for sorting, joining and naming records in bounded memory."""
