<?xml version="1.0" encoding="utf-8"?>
<LinearLayout xmlns:android="http://schemas.android.com/apk/res/android"
    android:layout_width="match_parent"
    android:layout_height="match_parent"
    android:fitsSystemWindows="true"
    android:orientation="vertical">

    <LinearLayout style="@style/Row">
        <Button android:id="@+id/pick" style="@style/Share" android:text="@string/pick" />
        <Button android:id="@+id/download" style="@style/Share" android:text="@string/download" />
        <Button android:id="@+id/check" style="@style/Share" android:text="@string/check" />
    </LinearLayout>

    <TextView android:id="@+id/status" style="@style/Line" />

    <ScrollView android:id="@+id/scroll" style="@style/Rest">
        <TextView android:id="@+id/transcript" style="@style/Line" android:textSize="16sp" />
    </ScrollView>

    <LinearLayout style="@style/Row">
        <EditText
            android:id="@+id/message"
            style="@style/Share"
            android:hint="@string/message_hint"
            android:inputType="textMultiLine|textCapSentences"
            android:maxLines="4" />
        <Button android:id="@+id/send" android:layout_width="wrap_content" android:layout_height="wrap_content" />
    </LinearLayout>
</LinearLayout>
